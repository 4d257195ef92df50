package filter

import (
	"strings"

	"github.com/llmlimit/llmlimit/internal/wire"
)

// answerEditor changes the body of a pool's response as it passes: it tags the ids of stored state, and masks the vendor's key.
type answerEditor struct {
	// masker.Secret is nil, and tagger.Tag 0, where there is nothing for them to do.
	masker wire.Masker
	tagger wire.Tagger
	// withholds means that the body is an error in an encoding that cannot be masked.
	withholds bool
	// These are only memory to reuse.
	chunk, masked, tagged []byte
}

// tagsAnswer leaves out the content of a file or of a batch's results, which is the caller's own.
func (c *call) tagsAnswer() bool {
	if !c.facts.Target.MakesState() {
		return c.routing.makesState
	}
	path := wire.CleanPath(c.request.Headers.Get(":path"))
	return !strings.HasSuffix(path, "/content") && !strings.HasSuffix(path, "/results") && !strings.HasSuffix(path, ":download")
}

// startEditing acts on the headers of a routed call's response.
func (c *call) startEditing(success bool) {
	e, u, r := &c.routing.editor, c.facts.Upstream, &c.response
	*e = answerEditor{chunk: e.chunk, masked: e.masked, tagged: e.tagged}
	r.Set(upstreamHeader, u.Name)
	kind, encoding := r.Headers.Get("content-type"), r.Headers.Get("content-encoding")
	isText, isPlain := strings.Contains(kind, "json") || strings.HasPrefix(kind, "text/"), encoding == "" || encoding == "identity"
	if success && isText && isPlain && c.tagsAnswer() {
		e.tagger.Tag, e.tagger.OnlyFiles = u.Tag, c.facts.Target.Endpoint == wire.EndpointMessages
		r.Remove("content-length")
	}
	secret := c.plugin.pools.keys[u.KeyEnv].Secret
	if secret == nil || success && !secret.Distinctive() {
		return
	}
	for i, h := range r.Headers {
		if masked, found := secret.MaskText(h[1]); found {
			r.Headers[i][1] = masked
			r.Set(h[0], masked)
		}
	}
	switch {
	case isPlain && (isText || !success):
		e.masker.Secret = secret
	case !success:
		e.withholds = true
		r.Drop("content-encoding")
		r.Drop("content-length")
	}
}

const withheldError = `{"error":{"message":"The upstream's error is withheld: it came compressed, and so could not be checked for the vendor's key."}}`

// editChunk returns the size of the current chunk once it has been edited.
func (c *call) editChunk(size int, end bool) int {
	e := &c.routing.editor
	switch {
	case size == 0 && (e.masker.Secret == nil || !end), e.masker.Secret == nil && e.tagger.Tag == 0 && !e.withholds:
		return size
	case e.withholds && c.response.Received() > 0:
		return c.response.ReplaceChunk(size, nil)
	case e.withholds:
		return c.response.ReplaceChunk(size, []byte(withheldError))
	}
	e.chunk = c.response.AppendChunk(e.chunk[:0], size)
	edited := e.chunk
	if e.masker.Secret != nil {
		e.masked = e.masker.Append(e.masked[:0], edited, end)
		edited = e.masked
	}
	if e.tagger.Tag != 0 {
		e.tagged = e.tagger.Append(e.tagged[:0], edited)
		edited = e.tagged
	}
	if string(edited) != string(e.chunk) {
		size = c.response.ReplaceChunk(size, edited)
	}
	if cap(e.chunk) > maxKeptChunk {
		e.chunk, e.masked, e.tagged = nil, nil, nil
	}
	return size
}

const maxKeptChunk = 64 << 10
