package provider

import "time"

// settlement corrects an account when an answer ends.
type settlement struct {
	at time.Time
	// call counts up. Of answers that end together, the latest call's is settled first.
	call    int
	account *account
	extra   costs
}

// settlements is a container/heap with the soonest first.
type settlements []*settlement

func (s settlements) Len() int      { return len(s) }
func (s settlements) Swap(i, j int) { s[i], s[j] = s[j], s[i] }
func (s *settlements) Push(x any)   { *s = append(*s, x.(*settlement)) }

func (s settlements) Less(i, j int) bool {
	return s[i].at.Before(s[j].at) || s[i].at.Equal(s[j].at) && s[i].call > s[j].call
}

func (s *settlements) Pop() any {
	last := (*s)[len(*s)-1]
	*s = (*s)[:len(*s)-1]
	return last
}
