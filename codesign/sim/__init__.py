"""The two back ends that take a program: the event-driven simulator and the functional one."""
