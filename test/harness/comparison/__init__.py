"""Comparing bten with aten call by call: the calls, the references and the known departures."""
