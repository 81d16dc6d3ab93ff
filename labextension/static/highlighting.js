// Highlights cells that start with %%pamela.
const KEYWORDS = "and channel condition div else if in mod not numeric or par parameter process resource seq using";
const BUILT_IN =
  "abs allgather allreduce alltoall barrier bernoulli broadcast ceil compute delay dims erlang exp exponential " +
  "fcfs floor gather gcd halo log log2 lognormal max min move normal ps read recv reduce reduce_scatter scatter " +
  "send signal sqrt sum tensor uniform use vector wait write";
const styles = new Map([
  ...KEYWORDS.split(" ").map((word) => [word, "keyword"]),
  ...BUILT_IN.split(" ").map((word) => [word, "variableName.standard"]),
]);
const QUALIFIER = /^(output|required|part)(?=\s+\w)/;
const DECLARES = /^(channel|condition|numeric|parameter|process|resource)$/;

const tokens = {
  name: "pamela",
  languageData: { commentTokens: { line: "#" } },
  startState: () => ({ declares: false }),
  token(stream, state) {
    if (stream.eatSpace()) return null;
    if (stream.match(/^%%pamela.*/)) return "meta";
    if (stream.match(/^[%#].*/)) return "comment";
    if (stream.match(/^import(?=\s*")/)) return "keyword";
    if (stream.match(/^"[^"]*"?/)) return "string";
    if (stream.match(/^shared(?=\s+parameter\b)/)) return "keyword";
    if (/(numeric|process)\s+$/.test(stream.string.slice(0, stream.pos)) && stream.match(QUALIFIER)) return "keyword";
    if (stream.match(/^(\d+(\.(?!\.)\d*)?|\.\d+)([eE][+-]?\d+)?\w*/)) return "number";
    if (stream.match(/^[\p{L}_][\p{L}\p{N}_]*/u)) {
      const word = stream.current();
      const isNew = state.declares && styles.get(word) !== "keyword";
      state.declares = DECLARES.test(word);
      return isNew ? "variableName.function.definition" : styles.get(word) || null;
    }
    if (stream.match(/^(\.\.|[-+*/^<>=!|;]+)/)) return "operator";
    stream.next();
    return null;
  },
};

export default async function plugin(shared) {
  const names = ["@jupyterlab/codemirror", "@codemirror/language", "@codemirror/state"];
  const [lab, { StreamLanguage }, { Compartment, EditorState, Prec }] = await Promise.all(names.map(shared));
  const [pamela, none, slot] = [Prec.highest(StreamLanguage.define(tokens)), [], new Compartment()];
  const languageOf = (text) => (/^\s*%%pamela\b/.test(text) ? pamela : none);
  const follower = EditorState.transactionExtender.of((change) => {
    const wanted = languageOf(change.newDoc.sliceString(0, 200));
    return wanted === slot.get(change.startState) ? null : { effects: slot.reconfigure(wanted) };
  });
  const factory = ({ model }) =>
    lab.EditorExtensionRegistry.createImmutableExtension([slot.of(languageOf(model.sharedModel.getSource())), follower]);
  return {
    id: "pamelakit:highlighting",
    autoStart: true,
    requires: [lab.IEditorExtensionRegistry],
    activate: (app, editors) => editors.addExtension({ name: "pamelakit", factory }),
  };
}
