package provider

import (
	"bytes"
	"cmp"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/llmlimit/llmlimit/internal/heap"
)

// Request is a complete HTTP request.
type Request struct {
	Method string
	// Path may include a query.
	Path   string
	Header http.Header
	Body   []byte
	// Shape, if set, replaces Config.Shape for this call.
	Shape *Shape
	// Seed decides which faults strike, so that two runs can meet the same ones.
	// With 0 the provider draws its own.
	Seed uint64
}

// Response is an HTTP response with its timing.
type Response struct {
	// Delay is the time from the request to the headers.
	Delay  time.Duration
	Status int
	Header http.Header
	Chunks []Chunk
	// Record is zero unless the request was a valid spending call.
	Record Record
}

// Chunk is a piece of a body, sent Delay after the piece or the headers before it.
type Chunk struct {
	Delay time.Duration
	Data  []byte
}

// Record is one spending call as the provider saw it.
type Record struct {
	// Finished is when the answer ends, and equals Arrived for a refusal.
	Arrived, Finished   time.Time
	Key, Account, Model string
	// Refusal is empty if the call was accepted.
	Refusal Class
	// Wait is how long after Arrived a refused call would have fitted, if known.
	Wait time.Duration
	// PromptTokens includes CachedTokens.
	PromptTokens, CachedTokens, OutputTokens int64
	// Cost is zero for a refusal.
	Cost Cost
}

// Cost is what a call has taken from each meter once it has ended.
type Cost struct{ Requests, Tokens, InputTokens, OutputTokens int64 }

// Stats counts spending calls.
type Stats struct {
	// Received is Completed and Refused, plus the answers still being generated.
	Received, Completed, Refused int
	ByClass                      map[Class]int
}

// maxRecords keeps a long-running provider's memory bounded.
const maxRecords = 1 << 20

// Provider is a simulated provider. It is safe for concurrent use.
type Provider struct {
	mu         sync.Mutex
	config     Config
	accounts   map[accountID]*account
	running    heap.Heap[settlement]
	credit     int64     // calls until the quota is spent; negative for no end
	overloaded time.Time // until when
	stats      Stats
	records    []Record
}

// settlement corrects an account when an answer ends.
type settlement struct {
	at      time.Time
	account *account
	extra   costs
}

// New returns a provider with the given configuration.
func New(c Config) *Provider {
	return &Provider{config: c, accounts: map[accountID]*account{}, credit: -1, stats: Stats{ByClass: map[Class]int{}}}
}

// Respond answers a request that is complete at now.
func (p *Provider) Respond(now time.Time, r Request) Response {
	response := p.respond(now, r)
	response.Header.Set("Date", now.Add(response.Delay).UTC().Format(http.TimeFormat))
	if p.config.Gzip && strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		compress(&response)
	}
	return response
}

func (p *Provider) respond(now time.Time, r Request) Response {
	c, immediate := readCall(r, cmp.Or(r.Shape, &p.config.Shape))
	if immediate != nil {
		return *immediate
	}
	c.dialect = cmp.Or(p.config.Dialect, c.dialect)
	c.account = cmp.Or(p.config.Accounts[c.key], p.config.Accounts["*"], c.key)
	c.burndown = cmp.Or(p.config.Burndown, 1)
	c.refusesInStream = c.stream && p.config.RefuseInStream
	c.at, c.seed, c.body, c.hideWait = now, r.Seed, r.Body, p.config.HideWait
	rules, known := dialects[c.dialect]
	if !known {
		return *plainError(http.StatusInternalServerError, "The simulated provider has no dialect "+string(c.dialect)+".")
	}

	header := http.Header{}
	record, refused := p.decide(c, rules, header)
	response := c.response(rules, header, refused)
	response.Record = record
	if refused != nil {
		response.Delay += p.config.RefusalDelay
	}
	return response
}

func (c *call) response(rules dialect, header http.Header, refused *refusal) Response {
	if refused == nil {
		return c.answer(header)
	}
	if c.hideWait {
		refused.wait = 0
	}
	status, body := rules.refuse(header, c, refused)
	if c.refusesInStream {
		return c.refuseInStream(header, body)
	}
	return whole(status, header, body)
}

// decide admits or refuses the call, records it, and writes the limit headers.
func (p *Provider) decide(c *call, rules dialect, header http.Header) (Record, *refusal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settle(c.at)
	a := p.account(c)
	a.advance(c.at)
	arrival, final := rules.cost(c)
	refused := p.objection(c, a, arrival)

	record := Record{Arrived: c.at, Finished: c.at, Key: c.key, Account: c.account, Model: c.model, PromptTokens: c.prompt, CachedTokens: c.cached}
	p.stats.Received++
	if refused != nil {
		record.Refusal, record.Wait = refused.class, refused.wait
		p.stats.Refused++
		p.stats.ByClass[refused.class]++
		if p.config.ChargeRefusals && refused.class == Throttle {
			a.chargeRefusal()
		}
	} else {
		record.Finished, record.OutputTokens = c.at.Add(c.shape.Latency+c.shape.Generation), c.output
		record.Cost = Cost{1, int64(final[tokens]), int64(final[inputTokens]), int64(final[outputTokens])}
		a.admit(arrival, p.config.Ramp)
		if p.config.Soft {
			a.forgiveDebt()
		}
		p.running.Set(&heap.Item[settlement]{Value: settlement{record.Finished, a, final.minus(arrival)}}, sinceEpoch(record.Finished))
		if p.credit > 0 {
			p.credit--
		}
	}
	if !p.config.NoRecords && len(p.records) < maxRecords {
		p.records = append(p.records, record)
	}
	// Billing and capacity are checked before the rate limiter, which writes the headers.
	if rules.headers != nil && p.config.Headers != NoHeaders && (refused == nil || refused.class != Quota && refused.class != Overload) {
		shown := a.shown(&p.config)
		if refused != nil && refused.showsSpent {
			shown.buckets[requests].used = shown.buckets[requests].size
		}
		rules.headers(header, c, shown)
	}
	return record, refused
}

func (p *Provider) objection(c *call, a *account, arrival costs) *refusal {
	if staged := stagedRefusal(c); staged != nil {
		return staged
	}
	if faulty := p.fault(c, a); faulty != nil {
		return faulty
	}
	switch most := p.config.Limits.Concurrency; {
	case p.credit == 0:
		return &refusal{class: Quota}
	case c.at.Before(p.overloaded):
		return &refusal{class: Overload}
	case p.config.Soft:
		return nil
	case most > 0 && a.inFlight >= most:
		return &refusal{class: Throttle, wait: time.Second}
	}
	return a.objection(arrival)
}

// fault returns the refusal of the first fault that strikes a call, or nil.
func (p *Provider) fault(c *call, a *account) *refusal {
	if len(p.config.Faults) == 0 {
		return nil
	}
	random := rand.New(rand.NewPCG(cmp.Or(c.seed, uint64(p.stats.Received)), 0))
	for _, f := range p.config.Faults {
		if random.Float64() >= f.Share || !bytes.Contains(c.body, []byte(f.When)) {
			continue
		}
		r := &refusal{class: f.Class, wait: f.Wait, showsSpent: f.Spent}
		if f.Spent {
			size := int64(a.buckets[requests].size)
			r.limit, r.used, r.requested = size, size, 1
		}
		return r
	}
	return nil
}

// stagedRefusal returns the refusal that a magic model name asks for, or nil.
func stagedRefusal(c *call) *refusal {
	tokenMeter := tokens
	if c.dialect == Anthropic {
		tokenMeter = inputTokens
	}
	switch c.model {
	case Throttle.Model():
		return &refusal{class: Throttle, meter: tokenMeter, limit: 30000, used: 29900, requested: 1100, wait: 2 * time.Second}
	case Oversize.Model():
		return &refusal{class: Oversize, meter: tokenMeter, limit: 30000, requested: 45000, wait: time.Minute}
	case Acceleration.Model():
		return &refusal{class: Acceleration, wait: time.Second}
	case Quota.Model():
		return &refusal{class: Quota}
	case Overload.Model():
		return &refusal{class: Overload}
	}
	return nil
}

func (p *Provider) account(c *call) *account {
	id := accountID{c.dialect, c.account, c.model}
	if p.accounts[id] == nil {
		p.accounts[id] = newAccount(c.at, c.dialect, p.config)
	}
	return p.accounts[id]
}

func sinceEpoch(t time.Time) time.Duration { return time.Duration(t.UnixNano()) }

// settle ends the answers that are over by now.
func (p *Provider) settle(now time.Time) {
	for due := p.running.First(sinceEpoch(now)); due != nil; due = p.running.First(sinceEpoch(now)) {
		p.running.Remove(due)
		s := due.Value
		s.account.advance(s.at)
		s.account.charge(s.extra)
		s.account.inFlight--
		p.stats.Completed++
	}
}

// SetLimits changes every account's limits. What is used stays used.
func (p *Provider) SetLimits(now time.Time, l Limits) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settle(now)
	p.config.Limits = l
	for id, a := range p.accounts {
		a.advance(now)
		a.setLimits(id.dialect, l)
	}
}

// SpendQuota makes the quota of all accounts run out after so many more accepted calls.
func (p *Provider) SpendQuota(calls int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.credit = calls
}

// TopUp undoes SpendQuota.
func (p *Provider) TopUp() { p.SpendQuota(-1) }

// OverloadUntil refuses every call that arrives before the given time.
func (p *Provider) OverloadUntil(end time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.overloaded = end
}

// Stats returns the counts at now.
func (p *Provider) Stats(now time.Time) Stats {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settle(now)
	s := p.stats
	s.ByClass = maps.Clone(s.ByClass)
	return s
}

// Records returns the first million or so calls, in order of arrival.
func (p *Provider) Records() []Record {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.records)
}
