"""Writes bytecode as words: each instruction in its order, then the routines, then the starts of each '||'."""

from typing import Any

from pamelakit.language import syntax as ast
from pamelakit.simulation.bytecode import FUNCTIONS, Code, Instruction, Op
from pamelakit.simulation.compiled import layout as at
from pamelakit.simulation.compiled.values import Tickets

_NAMES = "+ * div mod == != < <= > >= min max larger ^ gcd negate invert abs floor ceil or_zero sqrt exp log log2"
_FUNCTIONS = {FUNCTIONS[name]: code for code, name in enumerate(_NAMES.split(), at.ADD)}
_DISTRIBUTIONS = ("exponential", "uniform", "bernoulli", "erlang", "normal", "lognormal")
_ACTIONS = {"send": at.SEND, "recv": at.RECV, "wait": at.WAIT, "signal": at.RAISE}
_PUSHED = {Op.CONSTANT: 1, Op.LOCAL: 1, Op.JUMP_UNLESS: -1, Op.RANGE: -2, Op.DELAY: -1, Op.RELEASE: -1, Op.SHARE: -2}
_PUSHED |= {Op.SYNCHRONISE: -1, Op.HOLD: -1}
_READ_BY_MARKS = {"enter_move": 3, "before": 1, "release": 1}
_HOPELESS = 2**62


def address(counter: int) -> int:
    return at.HEADER_WORDS + at.INSTRUCTION_WORDS * counter


def counter(address: int) -> int:
    return (address - at.HEADER_WORDS) // at.INSTRUCTION_WORDS


def lowered(code: Code, tickets: Tickets) -> list[int]:
    """The words that follow the header. The interpreter checks no bounds, so each frame gets all that it may need."""
    first = address(len(code.instructions))
    routines = {name: first + at.ROUTINE_WORDS * number for number, name in enumerate(code.routines)}
    tail, operands = list[int](), _most_operands(code)
    for name, routine in code.routines.items():
        frame, least = 2 * (routine.slots + 1 + operands[name]), min(routine.least_steps, _HOPELESS)
        tail += [address(routine.entry), 2 * routine.slots, frame, least, int(routine.pure), routine.arguments]

    def words(op: Op, a: Any, b: Any, owner: str) -> tuple[int, ...]:
        match op:
            case Op.CONSTANT:
                return op, *tickets.pair(a)
            case Op.LOCAL | Op.ACQUIRE:
                return op, 2 * a
            case Op.APPLY | Op.DRAW:
                return op, _FUNCTIONS[a] if op is Op.APPLY else _DISTRIBUTIONS.index(a), 2 * b
            case Op.JUMP | Op.JUMP_UNLESS:
                return op, address(a)
            case Op.CALL | Op.RETURN:
                return op, routines[a or owner]
            case Op.RANGE:
                return op, 2 * a, min(b, _HOPELESS)
            case Op.CROWD:
                return op, min(a, _HOPELESS)
            case Op.NEXT | Op.FORK_RANGE:
                return op, 2 * a, address(b), routines[owner]
            case Op.FORK:
                tail.extend([len(a), *map(address, a)])
                return op, first + len(tail) - len(a) - 1, address(b), routines[owner]
            case Op.MEMBER:
                kind = (at.QUEUE if a.discipline == "fcfs" else at.SHARED) if isinstance(a, ast.Resource) else at.SIGNAL
                return op, 0, b, kind
            case Op.SYNCHRONISE:
                return (_ACTIONS[a],)
            case Op.MARK:
                return op, *_marked(a, b)
        return (op,)

    padded = ((*words(each.op, each.a, each.b, each.owner), 0, 0, 0)[:4] for each in code.instructions)
    return [int(word) for instruction in padded for word in instruction] + tail


def _marked(what: str, detail: Any) -> tuple[int, int]:
    """The words that the tracer will look at, and their place among the locals, or -1 for the top of the stack."""
    if what == "begin" and detail.processor_slot is not None:
        return 2, 2 * detail.processor_slot
    count = len(detail[1]) if what == "enter_call" else -detail if what == "acquire" else _READ_BY_MARKS.get(what, 0)
    return 2 * count, -1


def _pushed(code: Code, instruction: Instruction) -> int:
    op, a, b, *_ = instruction
    if op is Op.CALL:
        return code.routines[a].gives_value - b  # type: ignore[no-any-return]
    if op in (Op.APPLY, Op.DRAW, Op.MEMBER):
        return 1 - b - isinstance(a, ast.Resource)  # type: ignore[no-any-return]
    return _PUSHED.get(op, 0)


def _most_operands(code: Code) -> dict[str, int]:
    most, at_target, depth = dict.fromkeys(code.routines, 1), dict[int, int](), 0
    for place, instruction in enumerate(code.instructions):
        depth = at_target.get(place, depth) + _pushed(code, instruction)
        most[instruction.owner] = max(most[instruction.owner], depth)
        if instruction.op is Op.JUMP_UNLESS:
            at_target[instruction.a] = depth
        depth *= instruction.op is not Op.RETURN
    return most
