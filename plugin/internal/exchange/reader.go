package exchange

import "time"

// This file is the reader's side of a pair's request: it waits for the holder's report, with the headers paused.

// holderWait is a reader's wait for its holder's report.
type holderWait struct {
	asked bool
	// since is when the wait began. The holder had read so much of the body at progressAt.
	since, progressAt time.Duration
	read              int64
	// gaveUpAt is when the reader resumed the request with no report at all, or 0.
	gaveUpAt time.Duration
}

// waitingPoll is how often a request that waits on an estimate looks for the rest of its body.
const waitingPoll = 50 * time.Millisecond

func (r *Request) askHolder(now time.Duration) {
	r.holder, r.sizeAtPause = holderWait{asked: true, since: now, progressAt: now}, r.worker.number(requestSizeSoFar)
	keep := askSpilling
	if r.mode == Collect {
		keep = askCollecting
	} else if r.modelInPath {
		keep = askPlain
	}
	ask := encodeAsk(r.Headers, keep)
	if r.grpc != nil {
		ask += "\n" + askFields + ":" + r.grpc.Request.Text
	}
	r.worker.host.SetProperty(askState, ask)
}

// pollHolder decides the request once the holder has seen all of it, or once no more comes.
func (r *Request) pollHolder(now time.Duration) {
	w, h := r.worker, &r.holder
	report, found := decodeReport(w.host.Property(reportState))
	if report.body.Bytes > h.read {
		h.read, h.progressAt = report.body.Bytes, now
	}
	// A filter between the two instances may have changed the body.
	describesOurBody := r.length < 0 || report.body.Bytes == r.length
	patience := maxGatheringTime
	if r.mode == Collect && found && !report.spilling { // the holder has given up
		r.mode = Gather
	} else if r.mode == Collect {
		patience = maxCollectingTime
	}
	moreIsComing := report.spilling || h.read < maxGathered && now-h.progressAt < r.gap(h.read, report.body.Model, now)
	switch {
	case report.whole && describesOurBody:
		h.asked, r.collected.survey = false, report.survey
		if r.decide(Progress{Known: WholeBody, Body: report.body}, now) == Pass {
			r.resume()
		}
	case r.state == waitingEarly:
		w.setDeadline(&r.deadline, now, waitingPoll)
	case report.whole || !found && r.bodyCameUnseen():
		r.goOnUnreported(true, now)
	case moreIsComing && now-h.since < patience:
		w.setDeadline(&r.deadline, now, min(max((now-h.since)/4, time.Millisecond), pairPoll))
	case !found:
		r.goOnUnreported(false, now)
	default:
		r.decideOnPart(Progress{Known: PartOfBody, Body: report.body}, now)
	}
}

func (r *Request) decideOnPart(p Progress, now time.Duration) {
	switch r.decide(p, now) {
	case Pass:
		r.withdrawAsk()
		r.resume()
	case Wait: // the rest of the body may yet show that the estimate is wrong
		r.worker.setDeadline(&r.deadline, now, waitingPoll)
	}
}

// goOnUnreported lets the headers go, and leaves the body for this instance to gather.
func (r *Request) goOnUnreported(bodyCame bool, now time.Duration) {
	if bodyCame && r.length < 0 && r.mode != Collect { // once it is replayed, such a body cannot be held
		r.decideOnPart(Progress{Known: PartOfBody}, now)
		return
	}
	r.withdrawAsk()
	if r.passesUnseen(now) {
		r.resume()
		r.replayed, r.holder.gaveUpAt = bodyCame, now
	}
}

func (r *Request) withdrawAsk() {
	r.holder.asked = false
	r.worker.host.SetProperty(askState, askWithdrawn)
}

// noteUnreportedChunk is for the first chunk after goOnUnreported. If that comes at once, it was there all along:
// there is no holder, or a filter between the two paused the headers, and the body passed the holder before it was asked.
func (r *Request) noteUnreportedChunk(now time.Duration) {
	if now-r.holder.gaveUpAt < shortGap {
		r.replayed, r.worker.noReportsUntil = true, now+time.Minute
		r.worker.plugin.Warn("no holder reports on request bodies for this reader, so calls wait half sent. Put the two next to each other in the chain")
	}
	r.holder.gaveUpAt = 0
}
