"""Uses mpi4py in many ways on three ranks, and writes down what it sent and what it got."""

import json
import sys
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.Get_rank(), world.Get_size()
right, left = (rank + 1) % size, (rank - 1) % size
sent, results = [], []


def doubles(count, to=None, tag=0):
    if to is not None:
        sent.append([rank, to, tag, 8 * count])
    return array("d", [rank + tag] * count)


def thing(to, tag):
    value = {"from": rank, "text": "x" * tag}
    sent.append([rank, to, tag, len(MPI.pickle.dumps(value))])
    return value


status, inbox = MPI.Status(), doubles(64)
if rank == 0:
    world.Send(doubles(3, 1, 1), dest=1, tag=1)
    MPI.Comm.Ssend(world, [doubles(4, 1, 2) * 2, 4, MPI.DOUBLE], 1, 2)
    world.send(thing(1, 3), 1, 3)
    world.send(thing(1, 4), 1, 4)
    world.Send(doubles(5, 1, 5), 1, 5)
elif rank == 1:
    world.Recv(inbox, MPI.ANY_SOURCE, MPI.ANY_TAG, status)
    results.append([status.source, status.tag, status.Get_count(MPI.DOUBLE)])
    world.Probe(0, 2)
    world.Recv(inbox, 0, 2, None)
    results.append(world.recv(source=0, tag=3))
    results.append(world.mprobe(0, 4).recv())
    while not (message := MPI.Message.Iprobe(world, 0, 5)):
        pass
    message.Irecv(inbox).Wait()
world.Barrier()
world.Sendrecv(doubles(6, right, 6), right, 6, inbox, left, 6)
world.Sendrecv_replace(doubles(7, right, 7), right, sendtag=7, source=left)
results.append(world.sendrecv(thing(right, 8), right, 8, source=left))
world.Sendrecv(doubles(1), MPI.PROC_NULL, recvbuf=inbox, source=MPI.PROC_NULL)
world.Irecv(inbox, MPI.PROC_NULL).Wait()

for tag, name in enumerate(["Waitall", "Testall", "Waitany", "Testany", "Waitsome", "Testsome"], 10):
    requests = [world.Irecv(doubles(64), left, tag) for _ in range(2)]
    requests += [world.Isend(doubles(count, right, tag), right, tag) for count in (1, 2)]
    while any(requests):
        getattr(MPI.Request, name)(requests)
    requests = [world.irecv(source=left, tag=tag + 10), world.issend(thing(right, tag + 10), right, tag + 10)]
    while any(requests):
        getattr(MPI.Request, name.lower())(requests)
request, sending = world.irecv(source=left, tag=30), world.isend(thing(right, 30), right, 30)
while not (answer := request.test())[0]:
    pass
results += [answer[1], sending.wait()]
request = world.Irecv(inbox, left, 99)
request.Cancel()
request.Wait()

persistent = [world.Recv_init(inbox, left, 31), world.Send_init(doubles(9), right, 31)]
for _ in range(2):
    doubles(9, right, 31)
    MPI.Prequest.Startall(persistent)
    MPI.Request.Waitall(persistent)

backwards, copy = world.Split(0, -rank), world.Dup()
overtaken = world.Isend(doubles(10, right, 32), right, 32), copy.Isend(doubles(11, right, 32), right, 32)
copy.Recv(inbox, left, 32)
world.Recv(inbox, left, 32)
MPI.Request.Waitall(list(overtaken))
backwards.Sendrecv(doubles(12, right, 33), size - 1 - right, 33, inbox, size - 1 - left, 33)
ring = world.Create_cart([size], [True])
source, destination = ring.Shift(0, 1)
ring.Sendrecv(doubles(13, right, 34), destination, 34, inbox, source, 34)
results.append(ring.neighbor_allgather(rank))
pair = world.Split(MPI.UNDEFINED if rank == 1 else 0)
if pair:
    results.append(pair.allreduce(rank))
    pair.Free()

total = doubles(4)
world.Allreduce(MPI.IN_PLACE, total)
backwards.Bcast(total, root=0)
buffers = doubles(2), doubles(2)
world.Iallreduce(*buffers).Wait()
results += [total.tolist(), world.gather(rank, root=1), world.scan(rank), world.alltoall([rank] * size)]
try:
    world.Send(inbox, dest=size)
except MPI.Exception as error:
    results.append(error.Get_error_class())
results.append([type(world).__name__, type(ring) is MPI.Cartcomm, world is MPI.COMM_WORLD, "numpy" in sys.modules])
with open(f"{sys.argv[1]}/{rank}.json", "w") as file:
    json.dump({"sent": sent, "results": results}, file)
