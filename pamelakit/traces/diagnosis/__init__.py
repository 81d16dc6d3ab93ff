"""Why a run took as long as it did: wait states, their causes, the critical path and efficiencies."""
