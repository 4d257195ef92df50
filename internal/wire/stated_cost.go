package wire

import "strconv"

// costReader gathers what a provider says that a call has cost, in dollars.
type costReader struct {
	// charged is the gateway's own charge, and vendor that of the vendor behind it.
	charged, vendor float64
	stated          bool
	// ownKey means that the vendor bills the caller directly. hasKeyFlag means that the answer says whether it does.
	ownKey, hasKeyFlag bool
}

func (c *costReader) value(t tag, text []byte) {
	switch t {
	case tagCost:
		c.charged, c.stated = parseCost(text, 1)
	case tagCostTicks:
		const ticksInDollar = 1e10
		c.charged, c.stated = parseCost(text, ticksInDollar)
	case tagVendorCost:
		c.vendor, _ = parseCost(text, 1)
	case tagOwnVendorKey:
		c.ownKey, c.hasKeyFlag = isTrue(text), true
	}
}

func (c *costReader) fill(bill *Bill) {
	ownKey := c.ownKey || !c.hasKeyFlag && c.vendor > c.charged
	switch {
	case !ownKey:
		bill.Dollars, bill.StatesZero = c.charged, c.stated && c.charged == 0
	case c.vendor > 0:
		bill.Dollars = c.charged + c.vendor
	default:
		bill.FeeDollars = c.charged
	}
}

// parseCost refuses what cannot be the cost of one call.
func parseCost(text []byte, unitsInDollar float64) (dollars float64, valid bool) {
	const mostDollars = 10_000
	units, err := strconv.ParseFloat(unsafeString(text), 64)
	dollars = units / unitsInDollar
	if err == nil && dollars >= 0 && dollars <= mostDollars {
		return dollars, true
	}
	return 0, false
}
