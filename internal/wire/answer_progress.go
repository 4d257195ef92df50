package wire

// progress is what an answer says of how far its work has come.
type progress struct {
	// id names the work. Of several names, idTag is that of the best so far.
	id       [maxID]byte
	idLength int
	idTag    tag
	// hasStatus means that the answer states one, and pending that it is not final.
	hasStatus, pending bool
	// accepted means an HTTP status of 202.
	accepted bool
	// atLimit means that an output ended at its token limit.
	atLimit bool
}

const maxID = 96

// ShortID returns the part of an id that is kept. Gateways wrap a provider's id in a longer one that ends with it.
func ShortID(id string) string { return id[max(len(id)-maxID, 0):] }

func (p *progress) noteID(t tag, id []byte) {
	if t > p.idTag {
		p.idTag, p.idLength = t, copy(p.id[:], ShortID(unsafeString(id)))
	}
}

func (p *progress) noteStatus(status string) {
	p.hasStatus, p.pending = true, false
	for _, word := range [...]string{"queued", "in_progress", "pending", "running", "processing", "created", "submitted"} {
		p.pending = p.pending || is(status, word)
	}
}

func (p *progress) noteFinishReason(reason string) {
	p.atLimit = p.atLimit || is(reason, "length") || is(reason, "max_tokens") || is(reason, "max_output_tokens")
}

// ID returns the ShortID of the provider's name for the work, or "". It is valid until the next Reset.
func (r *AnswerReader) ID() string { return unsafeString(r.progress.id[:r.progress.idLength]) }

// IsReceipt reports, after Finish, an answer which says only that work has begun:
// its status is one such as "queued", or it has nothing but an id.
func (r *AnswerReader) IsReceipt() bool {
	p := &r.progress
	if p.accepted || p.hasStatus {
		return p.accepted || p.pending
	}
	return p.idLength > 0 && r.wholeDocument() && !r.finished && !r.HasContent() && r.reported.seen == 0 &&
		!r.json.features.has(showsChoices) && r.failure == nil
}

// HitOutputLimit reports whether an output ended because it had used all the tokens allowed.
func (r *AnswerReader) HitOutputLimit() bool { return r.progress.atLimit }

// ShowsReasoning reports a server that sends its model's reasoning as text, so that the estimate covers it.
func (r *AnswerReader) ShowsReasoning() bool { return r.json.features.has(showsReasoning) }

// FromModel reports, after Finish, an answer that only a language model's server would give.
func (r *AnswerReader) FromModel() bool {
	f := &r.reported
	return f.get(tagPrompt)+f.get(tagInput)+f.get(tagOutput)+f.get(tagTotal)+r.instanceTokens > 0 || r.json.features.has(showsGeneration)
}
