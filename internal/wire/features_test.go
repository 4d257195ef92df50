package wire

import "testing"

func TestABodysShape(t *testing.T) {
	for _, c := range []struct {
		endpoint Endpoint
		body     string
		fits     bool
	}{
		{EndpointMessages, `{"model":"m","messages":[{"role":"user","content":"Hi"}]}`, true},
		{EndpointMessages, `{"MODEL":"m","MESSAGES":[{"content":"Hi","ROLE":"user"}]}`, true},
		{EndpointMessages, `{"model":"m","m\u0065ssages":[{"rol\u0065":"user"}]}`, true},
		{EndpointMessages, `{"messages":[{"content":"Hi"}],"max_tokens":9}`, true},
		{EndpointMessages, `{"model":"Pixel 9","text":"Hi"}`, false},
		{EndpointMessages, `{"model":"Pixel 9","messages":[{"roles":"a","rol":"b","text":"Hi"}]}`, false},
		{EndpointMessages, `{"model":"m","role":"user","content":"Hi"}`, false},
		{EndpointMessages, `{"model":"m","metadata":{"messages":[{"role":"user"}]}}`, false},
		{EndpointMessages, `{"sender":{"role":"admin"},"messages":[{"to":"a"}]}`, false},
		{EndpointCompletions, `{"prompt":"Hi"}`, true},
		{EndpointCompletions, `{"model":"m","course":4}`, false},
		{EndpointResponses, `{"prompt":{"id":"p"}}`, true},
		{EndpointResponses, `{"model":"m","previous_response_id":"r"}`, true},
		{EndpointResponses, `{"input":"yes"}`, false},
		{EndpointInteractions, `{"agent":"deep-research","input":"Hi"}`, true},
		{EndpointInteractions, `{"model":"Model Y","agent":"Kim"}`, false},
		{EndpointEmbeddings, `{"model":"m","input":[[1,2]]}`, true},
	} {
		for pieces := range splits([]byte(c.body)) {
			var s RequestSkimmer
			s.Reset(jsonHeaders)
			for _, piece := range pieces {
				s.Write(piece)
			}
			s.Finish()
			if s.Fits(c.endpoint) != c.fits || s.Unreadable() {
				t.Fatalf("%s, cut after %q: fits is not %v", c.body, pieces[0], c.fits)
			}
		}
	}
}

func TestMessagesWithNoModelMightBeACall(t *testing.T) {
	var s RequestSkimmer
	s.Reset(jsonHeaders)
	s.Write([]byte(`{"messages":[{"role":"user","content":"Hi"}]}`))
	s.Finish()
	if !s.MightFit(EndpointMessages) {
		t.Error("a server with a default model would run this uncounted")
	}
}
