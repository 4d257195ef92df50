package wire

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"sync/atomic"
)

// Request is what a request's body says about its cost.
type Request struct {
	// Model is the provider's reading: the last top-level "model", unescaped, at most 256 bytes.
	Model string
	// Doubtful means that the body is unreadable, or names several different
	// models, so that the strictest limits apply.
	Doubtful bool
	// OptionsDoubtful means that the body is doubtful, or names several different service tiers.
	OptionsDoubtful bool
	// Partial means that more of the body is to come. It is the caller's to set.
	Partial bool
	Stream  bool
	// ForAgent means that the body is for a stored agent or conversation, which brings its own model.
	ForAgent bool
	// Continues means that the provider adds a stored conversation to the prompt.
	Continues bool
	// JobModel is the "modelId" by which Bedrock's jobs name theirs.
	JobModel string
	// Fallbacks lists the models that may answer in place of Model, in lower case and with spaces. It is "" if none may.
	Fallbacks string
	// ResultID names the earlier work whose result a gRPC call fetches.
	ResultID string
	// Speed and ServiceTier choose a kind of capacity.
	Speed, ServiceTier string
	// Background means that the provider is asked to work on after the call has ended.
	Background bool
	// OnlyCancels means that the body is events for a session, all of which stop its work.
	OnlyCancels bool
	Reasoning   Reasoning
	// Unbounded means that a limit on the output is negative or no number, which some servers take for none.
	Unbounded bool
	// MaxTokens is the largest limit on the output, in any spelling, or 0.
	MaxTokens int64
	// Choices is how many answers or images are asked for, at least 1.
	Choices int64
	// InputTokens is an estimate. Each base64 file counts as a small flat figure.
	InputTokens int64
	// AudioSeconds is the length of an uploaded WAV file, and Pages that of an OCR call's page list.
	AudioSeconds, Pages int64
	// Bytes is the body's size as sent.
	Bytes int64
}

// Reasoning is what a request says about its model's reasoning.
type Reasoning uint8

// Of settings that disagree, the later in this list counts.
const (
	ReasoningUnstated Reasoning = iota
	ReasoningOff
	ReasoningOn
)

// MaxCount is the most tokens that a body can claim.
const MaxCount = maxCount

// Caps on what a body can claim. Their product fits an int64 with room to spare.
const (
	maxCount   = 100_000_000
	maxChoices = 1024
)

const (
	tagModel tag = iota + 1
	tagStream
	tagMaxTokens
	tagChoices
	tagPage
	tagAgent
	tagAgentInput
	tagJobModel
	tagBackground
	tagReasoningSetting
	tagEventType
	tagSpeed
	tagServiceTier
	tagFallback
	// These are in gRPC messages.
	tagProtoModel
	tagProtoMedia
	tagXAITier
	tagResultID
	tagRequestJSON
	numRequestTags
)

var (
	outputOptions = members{
		"max_tokens max_completion_tokens max_output_tokens max_new_tokens":                         value(tagMaxTokens).proving(hasOutputLimit),
		"max_tokens_to_sample max_token_count max_gen_len tokens_to_generate num_predict n_predict": value(tagMaxTokens).proving(hasOutputLimit),
		"n best_of candidate_count sample_count number_of_images num_generations":                   value(tagChoices),
		"tools functions tool_config response_format response_schema output_config":                 schemaText,
		"response_json_schema output_format":                                                        schemaText,

		"thinking_config": object(members{"thinking_budget thinking_level": reasoningSetting}),
	}
	optionGroups = members{
		"generation_config inference_config parameters text_generation_config image_generation_config options": object(outputOptions),
		"sampling_params": object(outputOptions).proving(hasSampling),
	}
	reasoningSetting = value(tagReasoningSetting)
	reasoningOptions = members{
		"reasoning_effort":                    reasoningSetting,
		"reasoning thinking reasoning_config": object(members{"effort type enabled max_tokens": reasoningSetting}),
	}
	// Any member that is not listed counts as part of the prompt.
	requestSchema  = (&node{rest: anyText}).with(requestMembers)
	requestMembers = joined(outputOptions, optionGroups, reasoningOptions, promptMembers, fallbackMembers, members{
		"model":               value(tagModel).proving(hasModel),
		"model_id":            value(tagJobModel),
		"stream":              value(tagStream),
		"speed":               value(tagSpeed),
		"service_tier":        value(tagServiceTier).with(members{"type": value(tagServiceTier)}), // Bedrock's is an object
		"pages":               value(tagPage),
		"background deferred": value(tagBackground),

		"agent_id assistant_id": value(tagAgent).proving(hasAgentID),
		"inputs":                {use: usePieces, tag: tagAgentInput, proves: hasInputs, rest: anyText},
		"events":                (&node{use: useText, rest: anyText}).with(members{"type": value(tagEventType)}),
		// Vertex and Gemini's Code Assist wrap what other APIs have at the top.
		"instances request": (&node{use: useText, rest: anyText}).with(outputOptions, optionGroups, promptMembers),

		// Bedrock's Converse passes these on to the model.
		"additional_model_request_fields": (&node{use: useText, rest: anyText}).with(reasoningOptions),

		"metadata request_metadata labels user safety_identifier safety_settings prompt_cache_key": ignored,
		"stream_options stop stop_sequences logit_bias tool_choice include modalities":             ignored,
		"anthropic_version anthropic_beta encoding_format provider":                                ignored,
		"size quality style voice truncation verbosity input_type guardrail_config":                ignored,
	})
)

type requestFormat uint8

const (
	requestUnknown requestFormat = iota // nothing but white space and a BOM so far
	requestJSON
	requestForm
	requestProto
	requestText // unreadable: all the rest is counted as the prompt
)

// RequestSkimmer reads a request's body as it passes, in constant memory. The
// body can be JSON or multipart/form-data, plain or in gzip or deflate, or gRPC.
// Anything else is Doubtful, and estimated as text. Call Reset first.
type RequestSkimmer struct {
	body     bodyDecoder
	format   requestFormat
	json     scanner
	form     *formReader
	proto    *protoReader
	hasModel bool
	hasTier  bool
	// startsWork means that one of a session's events does more than cancel.
	startsWork bool
	// labelledJSON is the header's word, and opening the first byte that is not blank.
	labelledJSON bool
	opening      byte
	request      Request
}

// Reset readies s for the body of a request with headers h.
func (s *RequestSkimmer) Reset(h Headers) {
	s.body.abandon()
	*s = RequestSkimmer{}
	s.body.coding = codingOf(h)
	s.json.start(requestSchema)
	s.request.Stream = is(h.Get("x-dashscope-sse"), "enable")
	contentType := h.Get("content-type")
	s.labelledJSON = startsWith(contentType, "application/json")
	if startsWith(contentType, "multipart/") {
		s.form = newFormReader(contentType)
	}
}

// ExpectGRPC follows Reset for a call to a gRPC method.
func (s *RequestSkimmer) ExpectGRPC(f *Fields) {
	s.format, s.proto = requestProto, &protoReader{root: f.fields, json: &s.json}
}

// Write reads the next piece of the body. It does not keep p.
func (s *RequestSkimmer) Write(p []byte) { s.body.write(p, &requestAllowance, s) }

// Model returns the model, if the body has named one yet.
func (s *RequestSkimmer) Model() string { return s.request.Model }

// Complete reports a plain JSON document that has been read to its end.
func (s *RequestSkimmer) Complete() bool {
	return s.format == requestJSON && s.json.expect == expectNothing && s.body.inflater == nil
}

// SoFar returns what has been read, without finishing. It is never Doubtful,
// since the rest of the body may settle the doubt.
func (s *RequestSkimmer) SoFar() Request {
	r := s.request
	r.Doubtful, r.Bytes, r.Choices = false, s.body.bytes, max(r.Choices, 1)
	r.OptionsDoubtful = false
	r.ForAgent = r.ForAgent || s.json.features.has(hasAgent|hasInput)
	r.Continues = s.json.features.has(hasHistory)
	// Compressed text makes about a token a byte.
	unread := s.body.unread
	if s.proto != nil {
		unread += s.proto.unread
	}
	r.InputTokens = min(s.json.text.tokens()+unread, maxCount)
	return r
}

// Finish returns what the body said, and releases any decompressor. It is safe
// on a body that was cut off, and can be called again.
func (s *RequestSkimmer) Finish() Request {
	if !s.body.finish(s) {
		s.request.Doubtful = true
	}
	r := s.SoFar()
	r.Doubtful = s.request.Doubtful
	switch s.format {
	case requestJSON:
		r.Doubtful = r.Doubtful || s.json.expect != expectNothing
	case requestForm:
		r.Doubtful = r.Doubtful || s.form.state != formEnded
	case requestProto:
		r.Doubtful = r.Doubtful || !s.proto.whole()
	default:
		r.Doubtful = r.Bytes > 0
	}
	r.OptionsDoubtful = r.Doubtful || s.request.OptionsDoubtful
	return r
}

// Fits reports whether what has been read has the shape of a call to the endpoint.
func (s *RequestSkimmer) Fits(e Endpoint) bool {
	if s.proto != nil { // Vertex's endpoints serve any kind of model
		return s.hasModel && !strings.Contains(s.request.Model, "/endpoints/")
	}
	return s.features().fit(e)
}

// MightFit reports a body that some LLM server would run, though it is too plain to prove a call.
func (s *RequestSkimmer) MightFit(e Endpoint) bool { return s.features().mightFit(e) }

func (s *RequestSkimmer) features() features {
	if s.json.sawRole {
		return s.json.features | hasRole
	}
	return s.json.features
}

// Unreadable reports, after Finish, a document that could not be read to its end,
// and in which a server could therefore find anything.
func (s *RequestSkimmer) Unreadable() bool {
	switch {
	case s.body.unread > 0:
		return true
	case s.proto != nil:
		return !s.proto.whole()
	case s.opening == '{':
		return s.json.expect != expectNothing
	case s.format == requestForm:
		return s.form.state != formEnded
	}
	wide := s.opening == 0 || s.opening >= 0xfe // UTF-16 or UTF-32, which Python's parser takes
	return s.format == requestText && (s.body.coding == codingOther || s.labelledJSON && wide)
}

func (s *RequestSkimmer) read(p []byte) { s.readFor(p, s) }

// readFor tells v of what it finds.
func (s *RequestSkimmer) readFor(p []byte, v visitor) {
	if s.format == requestUnknown {
		p = p[blankLength(p):]
		if len(p) == 0 {
			return
		}
		// The body counts for more than its label, which some servers ignore.
		s.opening = p[0]
		switch {
		case p[0] == '{':
			s.format = requestJSON
		case s.form != nil:
			s.format = requestForm
		default:
			s.format = requestText
		}
	}
	if s.format == requestJSON {
		p = p[s.json.scan(p, 0, v):]
		if s.json.expect == expectNothing {
			p = p[blankLength(p):]
		}
		if len(p) > 0 {
			s.format = requestText
		}
	}
	switch s.format {
	case requestForm:
		s.form.read(p, s)
	case requestProto:
		s.proto.read(p, v)
	case requestText:
		s.json.text.add(p)
	}
}

// blankLength returns how much white space starts p, counting the bytes of a BOM.
func blankLength(p []byte) int {
	for i, c := range p {
		if !isSpace(c) && !inByteOrderMark(c) {
			return i
		}
	}
	return len(p)
}

func inByteOrderMark(c byte) bool {
	return c == byteOrderMark[0] || c == byteOrderMark[1] || c == byteOrderMark[2]
}

func (s *RequestSkimmer) enter(t tag, bracket byte) {
	switch t {
	case tagModel:
		s.request.Doubtful = true
	case tagAgentInput:
		s.request.ForAgent = true
	case tagFallback:
		if bracket == '{' && s.request.Fallbacks == "" {
			s.request.addFallback(unnamedFallback)
		}
	}
}

func (s *RequestSkimmer) leave(tag, byte) {}

func (s *RequestSkimmer) value(t tag, text []byte, quoted bool) {
	r := &s.request
	if t == tagAgentInput { // a piece, which can end inside an escape
		r.ForAgent = true
		s.json.text.add(text)
		return
	}
	if t == tagRequestJSON {
		s.json.scan(text, 0, s)
		return
	}
	if quoted && t < tagProtoModel && bytes.IndexByte(text, '\\') >= 0 {
		text = []byte(unquote(text))
	}
	switch t {
	case tagModel, tagProtoModel:
		if t == tagModel && s.proto != nil { // the server goes by the message, not by the JSON inside it
			return
		}
		model := intern(truncate(unsafeString(text), maxModel))
		r.Doubtful = r.Doubtful || !quoted || len(text) > maxModel || s.hasModel && model != r.Model
		r.Model, s.hasModel = model, true
	case tagAgent:
		r.ForAgent = true
	case tagJobModel:
		r.JobModel = intern(truncate(unsafeString(text), maxModel))
	case tagFallback:
		if quoted {
			r.addFallback(unsafeString(text))
		}
	case tagSpeed:
		r.Speed = intern(truncate(unsafeString(text), maxModel))
	case tagServiceTier:
		s.setTier(intern(truncate(unsafeString(text), maxModel)))
	case tagXAITier:
		s.setTier(xaiTiers[string(text)])
	case tagProtoMedia:
		s.json.text.addTokens(mediaTokens)
	case tagResultID:
		r.ResultID = string(text)
	case tagStream:
		r.Stream = isTrue(text)
	case tagBackground:
		r.Background = r.Background || isTrue(text)
	case tagReasoningSetting:
		r.Reasoning = max(r.Reasoning, reasoningOf(unsafeString(text)))
	case tagEventType:
		s.startsWork = s.startsWork || string(text) != "user.interrupt" && !bytes.HasSuffix(text, []byte("session.input.cancel"))
		r.OnlyCancels = !s.startsWork
	case tagMaxTokens:
		count := parseCount(text)
		r.MaxTokens = max(r.MaxTokens, count)
		r.Unbounded = r.Unbounded || count < 0 && len(text) > 0 || len(text) >= maxValue
	case tagChoices:
		r.Choices = min(max(r.Choices, parseCount(text)), maxChoices)
	case tagPage:
		r.Pages = min(r.Pages+pageCount(text), maxCount)
	}
}

func (s *RequestSkimmer) setTier(tier string) {
	r := &s.request
	r.OptionsDoubtful = r.OptionsDoubtful || s.hasTier && tier != r.ServiceTier
	r.ServiceTier, s.hasTier = tier, true
}

var xaiTiers = map[string]string{"1": "default", "2": "priority"}

func isTrue(text []byte) bool { return is(unsafeString(text), "true") || string(text) == "1" }

func reasoningOf(setting string) Reasoning {
	if is(setting, "none") || is(setting, "disabled") || is(setting, "false") || setting == "0" {
		return ReasoningOff
	}
	return ReasoningOn
}

// pageCount counts the pages in "7" or "0,2-4".
func pageCount(list []byte) (n int64) {
	for item := range bytes.SplitSeq(list, []byte(",")) {
		n++
		if from, to, ok := bytes.Cut(item, []byte("-")); ok {
			n += max(parseCount(to)-max(parseCount(from), 0), 0)
		}
	}
	return n
}

// parseCount reads a number, rounded up and capped at maxCount, or returns -1
// for anything else or a negative one.
func parseCount(text []byte) int64 {
	n, rest, ok := cutNumber(unsafeString(text))
	if !ok || rest != "" {
		var err error
		if n, err = strconv.ParseFloat(unsafeString(bytes.TrimSpace(text)), 64); err != nil && n == 0 || n < 0 || math.IsNaN(n) {
			return -1
		}
	}
	return int64(math.Ceil(min(n, maxCount)))
}

// models saves an allocation on each call, since a proxy sees the same few names over and over.
var models [64]atomic.Pointer[string]

// intern returns a string equal to name that does not share its memory.
func intern(name string) string {
	hash := uint(0)
	for i := range len(name) {
		hash = hash*31 + uint(name[i])
	}
	entry := &models[hash%uint(len(models))]
	if known := entry.Load(); known != nil && *known == name {
		return *known
	}
	clone := string([]byte(name))
	entry.Store(&clone)
	return clone
}
