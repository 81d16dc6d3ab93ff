"""Random fork-join models in which branches compete, for measuring how far formulas are from simulation."""

import math
import random

HEADER = """
resource bus = fcfs(1)      resource disk = fcfs(1)     resource pool = fcfs({servers})
resource link = ps(1)       resource memory = ps(2)     resource lock = fcfs(1)
resource bank(i) = fcfs(i mod {banks}, 1)               resource node(i) = ps(i div {cores}, 1)
"""


class _Generator:
    def __init__(self, seed: int, longest_loop: float) -> None:
        self.most_doublings = math.log2(longest_loop)
        self.random = random.Random(seed)
        self.noisy = seed % 2 == 1
        self.resources = self.random.sample(["bus", "disk", "pool", "link", "memory", "bank", "node"], 1 + seed % 3)

    def seconds(self, indices: list[str], scale: float) -> str:
        mean = f"{scale * 10 ** self.random.uniform(-0.7, 0.5):.3g}"
        if indices and self.random.random() < 0.15:
            mean = f"{mean} * (1 + {self.random.choice(indices)}) / 4"
        shapes = ["exponential({})"] * 3 + ["{} * uniform(0.5, 1.5)", "erlang(3, {})", "{} * lognormal(1, 0.7)", "{}"]
        return self.random.choice(shapes).format(mean) if self.noisy else mean

    def step(self, indices: list[str], locked: bool) -> str:
        kind = self.random.random()
        if kind < 0.4:
            return f"delay({self.seconds(indices, 5)})"
        if kind < 0.46 and not locked:
            return f"using (lock) {self.step(indices, locked=True)}"
        resource = self.random.choice(self.resources)
        if resource in ("bank", "node"):
            resource += f"({self.random.choice(indices) if indices else self.random.randrange(4)})"
        return f"use({resource}, {self.seconds(indices, 1)})"

    def process(self, indices: list[str], depth: int, room: int, kinds: str = "par seq ; ; || if step") -> str:
        """`room` is how many steps it may take."""
        kind = self.random.choice(kinds.split()) if depth and room >= 4 else "step"
        if kind == "step" or (kind == "if" and not indices):
            return self.step(indices, locked=False)
        if kind in ("par", "seq"):
            count, index = min(room // 2, round(2 ** self.random.uniform(1, self.most_doublings))), f"i{len(indices)}"
            body = self.process([*indices, index], depth - 1, room // count, "par seq seq ; ; ; || if")
            return f"{kind} ({index} = 0, {count - 1}) {body}"
        count = 2 if kind == "if" else self.random.choice((2, 2, 3))
        parts = [self.process(indices, depth - 1, room // count) for _ in range(count)]
        if kind != "if":
            return "{ " + f" {kind} ".join(parts) + " }"
        test = f"{self.random.choice(indices)} mod 3 == 0"
        test = f"bernoulli({self.random.choice((0.1, 0.5))})" if self.noisy and self.random.random() < 0.5 else test
        return f"{{ if ({test}) {parts[0]} else {parts[1]} }}"


def random_program(seed: int, most_steps: int = 3000, longest_loop: float = 2**5.5) -> str:
    """Odd seeds have random times. Every model starts with a fork."""
    generator = _Generator(seed, longest_loop)
    pick = generator.random.choice
    header = HEADER.format(servers=pick((2, 3, 4)), banks=pick((2, 3, 8)), cores=pick((2, 4, 8)))
    return f"{header}process main = {generator.process([], pick((2, 3, 3, 4)), most_steps, 'par par par ||')}"
