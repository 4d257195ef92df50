package cases

import "github.com/llmlimit/llmlimit/host"

// script gives its responses in turn, and the last for all the rest.
type script struct {
	responses []host.Response
	given     int
}

// newScript makes a success if there are no answers.
func newScript(answers []answer, r *request) *script {
	if answers == nil {
		answers = []answer{{}}
	}
	s := &script{}
	for _, a := range answers {
		s.responses = append(s.responses, a.build(r))
	}
	return s
}

func (s *script) next() *host.Response {
	s.given++
	return &s.responses[min(s.given, len(s.responses))-1]
}
