"""The best guess at the mean run time. docs/estimates.md describes the method.

`plan` decides what to follow in a model, and `estimator` walks it, with the help of `samples`, and gives each part its
`stages`. At a fork, `forks` joins the branches: `queues` follows them through time, `mean_value_analysis` says how they
slow one another, and `fork_variability` and `slowest` allow for chance. `weaknesses` finds where all this can fail.

A `seq` loop becomes one steady stage and then its last round. If its rounds differ by a test on the index, up to about
1,000 of them are first sorted by that test, so that the sample has each kind. Up to three phases of a loop keep a stage
each. At a fork, the exact demands say what share of the other branches one branch meets at a member.

Equal users of a `ps` resource keep in step, unless a queue staggers them. Three or more then drift apart, by a rule
that was fitted to simulations. Waiting absorbs part of a branch's spread. Branches with few visits are also followed in
8 scattered scenarios, because mean times would keep them in step. A last term allows for members that draw long
services, side by side or in a pipeline.

Unlike the bounds, the estimate is not proved. Its rules are checked against simulation, by benchmarks/estimates.py.
"""
