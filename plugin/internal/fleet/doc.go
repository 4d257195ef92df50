// Package fleet makes limits hold across proxies. Each proxy (a replica) leases parts
// of a limit from Envoy's rate limit service in the background, and admits calls from
// its leases, which all its workers share. docs/fleet.md gives the behaviour and its bounds.
//
// It never touches a stream, and must not import filter or abi.
//
// # A call's way
//
// A call opens a [Draw] on each meter, which is decided from the lease's stock, with no
// network (draw.go, assess.go). That puts the lease on the worker's agenda (agenda.go).
// A tick asks each lease that is due for its order (order.go), and sends the orders as
// additions to the service's counters (service.go, counters.go, protocol.go). The
// counts that come back renew the stock, and the replica's view of the fleet (view.go).
//
// Two things guard the counts themselves: a check that the service's store keeps them
// (store.go), and a monthly budget's way into the service's next year (roster.go, bridge.go).
//
// # Terms
//
// Amounts are micros for a budget, and nanoseconds of refill for a rate; see terms.
//
//	level    how much of a meter the whole fleet has leased
//	floor    the level of an unused meter: 0 for a budget, the present time for a rate
//	depth    the meter's size
//	line     floor plus depth: the level at which nothing is left; unrelated to [Draw.Line]
//	free     the distance from the level up to the line
//	stock    what this replica has leased and not used; below zero, its debt
//	unripe   stock that lies past the line: refill that has yet to happen
//	credit   the little that may be used before it is leased, while much is free
//	horizon  how far ahead a replica leases
//	share    this replica's part of recent use, by which it goes on in an outage
//	turn     the right to correct the service's level, won by the first bid
//	span     one of the service's fixed windows
//	tick     the amount that one hit on a counter stands for; unrelated to [Fleet.Tick]
package fleet
