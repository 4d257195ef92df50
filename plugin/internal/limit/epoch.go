package limit

// epochSum is a sum over the present epoch and the one before. Older parts lapse.
type epochSum struct {
	epoch             int64
	current, previous float64
}

// turnTo starts a later epoch.
func (s *epochSum) turnTo(epoch int64) {
	switch {
	case epoch == s.epoch+1:
		*s = epochSum{epoch: epoch, previous: s.current}
	case epoch != s.epoch && epoch != s.epoch-1: // one behind is another worker's lead
		*s = epochSum{epoch: epoch}
	}
}

// add changes an epoch's part, unless that has lapsed.
func (s *epochSum) add(epoch int64, amount float64) {
	switch epoch {
	case s.epoch:
		s.current = larger(s.current+amount, 0)
	case s.epoch - 1:
		s.previous = larger(s.previous+amount, 0)
	}
}
