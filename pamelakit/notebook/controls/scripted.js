// anywidget gives a widget's script two seconds to load. If a busy page takes longer, the widget is still drawn, but
// anywidget drops every message from the kernel from then on. It has no setting for this and no way to recover, so the
// messages are handed to ipywidgets' own handler, and the state that was missed is asked for again.
async function hearTheKernel(model) {
  const widget = await model.widget_manager?.get_model(model.get("own_id"));
  if (!widget?.comm) {
    return;
  }
  try {
    await widget._handle_comm_msg?.({ content: { data: {} } }); // An empty message does nothing, unless it is dropped.
  } catch {
    const plainWidget = Object.getPrototypeOf(Object.getPrototypeOf(widget));
    widget._handle_comm_msg = plainWidget._handle_comm_msg.bind(widget);
    widget.comm.on_msg(widget._handle_comm_msg);
    widget.comm.send({ method: "request_state" }, {});
  }
}

