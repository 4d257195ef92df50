// Package fleet makes limits hold across proxies. Each proxy, called a replica, leases parts of
// a limit from Envoy's rate limit service in the background, and admits calls from its leases.
// The package never touches a stream, and must not import filter or abi.
// docs/fleet.md gives the behaviour, and docs/bounds.md its bounds.
//
// # An example
//
// A team has a budget of $100 a day, and each of its calls reserves one cent.
//
//  1. A call reaches a replica that has no stock, so [LeaseUse.Look] answers Pending (budget.go).
//  2. The next [Fleet.Tick] plans an order for 33 cents, of which 32 are spare for later calls
//     (order.go), and sends it as an addition to a counter in the service (rpc.go, counters.go).
//  3. The answer shows that all replicas together have leased $40.33. That is the level, and
//     $59.67 is free (snapshot.go). The 33 cents lie below the limit, so they are usable stock.
//  4. [LeaseUse.Take] admits this call and the next ones from the stock, with no network, and
//     [LeaseUse.Correct] replaces each reservation by the real cost. The replica orders more
//     before the stock runs out, and releases what is left when the calls stop.
//
// The service only adds, and never refuses. If two replicas order the last dollar at once, the
// second sees from the level that its stock lies over the limit, and releases it unused.
// Far from the limit, a replica may admit calls on a small overdraft and lease for them afterwards.
// While the service is down, it keeps to its share of recent use (share.go).
//
// A rate works the same way, but counts nanoseconds of refill: at 600 calls a minute, a call
// costs 100 ms. Its level is the time at which the bucket will be full again, and its limit is
// one minute ahead of the clock. So stock over the limit becomes usable as time passes (rate.go).
//
// # Words
//
//	call     a request to an LLM API; a request to the service is an RPC
//	meter    one rate or budget of one bucket
//	amount   micros for a budget, and nanoseconds of refill for a rate; so are levels, stock and costs
//	level    how far the whole fleet has leased a meter: it starts at baseLevel, and may reach limitLevel
//	stock    what this replica has leased and not used; below zero it is debt
//	order    what one RPC does for one lease
//	step     the amount that one hit on a counter stands for
//	window   one of the service's fixed windows; a meter's own is its period
package fleet
