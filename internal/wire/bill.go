package wire

import (
	"strconv"
	"strings"
)

// Bill is what an answer says of its price, beyond its Usage.
type Bill struct {
	// Model is the one that answered. Speed and Tier are the kinds of capacity that it used. Each may be "".
	Model, Speed, Tier string
	// These are the parts of the Usage that have prices of their own. AudioInput includes AudioCacheRead.
	CacheWrite1h, CacheWrite12h, AudioInput, AudioCacheRead, ImageInput, AudioOutput, ImageOutput int64

	WebSearches int64
	// Dollars is the cost that the provider states, or 0.
	Dollars float64
	// Passes are the parts of the Usage that name a model of their own, such as an advisor.
	Passes []Pass
	// LongestPrompt is that of the largest pass, where the Usage is the sum of several. Otherwise it is 0.
	LongestPrompt int64
}

// Pass is one run of a model within a call.
type Pass struct {
	Model string
	Usage Usage
}

const maxPasses = 16

// The places that only a billReader is told of.
const (
	tagBillModel = numPlainAnswerTags + iota
	tagBillSpeed
	tagBillTier
	tagCacheWrite1h
	tagCacheWrite12h
	tagAudioCacheRead
	tagWebSearches
	tagSearchQuery
	tagToolImageInput
	tagToolImageOutput
	tagCost
	tagCostTicks
	tagVendorCost
	tagOwnVendorKey
	// Each of these is an object, or a list of them, that is read once it has ended.
	tagInputDetails
	tagCacheDetails
	tagOutputDetails
	tagPass
	// These are inside such an object.
	tagDetailName
	tagDetailCount
	tagDetailAudio
	tagDetailImage
	numAnswerTags
)

var (
	// OpenAI gives "audio_tokens": 7, and Google a list with {"modality": "AUDIO", "tokenCount": 7}.
	modalityMembers = members{
		"audio_tokens": value(tagDetailAudio), "image_tokens": value(tagDetailImage),
		"modality": value(tagDetailName), "token_count tokens": value(tagDetailCount),
	}
	billedUsageMembers = members{
		"speed":                     value(tagBillSpeed),
		"service_tier traffic_type": value(tagBillTier),
		"cache_creation":            object(members{"ephemeral_1h_input_tokens": value(tagCacheWrite1h)}),
		"cache_details":             details(tagCacheDetails, members{"ttl": value(tagDetailName), "input_tokens": value(tagDetailCount)}), // Bedrock
		"server_tool_use":           object(members{"web_search_requests": value(tagWebSearches)}),

		"input_tokens_by_modality":                                                    details(tagInputDetails),
		"cache_tokens_details cached_tokens_by_modality":                              details(tagCacheDetails),
		"candidates_tokens_details response_tokens_details output_tokens_by_modality": details(tagOutputDetails),

		"cost":              (&node{use: useValue, tag: tagCost, rest: ignored}).with(members{"total_cost": value(tagCost)}),
		"cost_in_usd_ticks": value(tagCostTicks),
		"cost_details":      object(members{"upstream_inference_cost": value(tagVendorCost)}),
		"is_byok":           value(tagOwnVendorKey),
	}
	billedInputMembers = members{
		"cached_tokens_details":      object(members{"audio_tokens": value(tagAudioCacheRead)}),
		"cache_write_tokens_details": object(members{"ttl_12h_tokens": value(tagCacheWrite12h)}),
	}
	// billedAnswerMembers stand beside the usage.
	billedAnswerMembers = members{
		"model model_version": value(tagBillModel),
		"service_tier":        (&node{use: useValue, tag: tagBillTier, rest: ignored}).with(members{"type": value(tagBillTier)}),
		"tool_usage": object(members{
			"web_search": object(members{"num_requests": value(tagWebSearches)}),
			"image_gen":  object(members{"input_tokens": value(tagToolImageInput), "output_tokens": value(tagToolImageOutput)}),
		}),
	}
	groundingMembers = members{"grounding_metadata": object(members{"web_search_queries": value(tagSearchQuery)})}
)

func details(t tag, more ...members) *node {
	return (&node{tag: t, rest: ignored}).with(append([]members{modalityMembers}, more...)...)
}

// billReader gathers a Bill. A later figure replaces an earlier one, as streams repeat theirs.
type billReader struct {
	bill Bill
	// servedModel is from a header. It counts over the body, which can have a deployment's name.
	servedModel string
	// The image tool's tokens are reported apart from the usage.
	toolInput, toolOutput int64
	// vendorCost is on top of the stated cost if the caller has its own key with the gateway's vendor.
	vendorCost   float64
	ownVendorKey bool

	// These are of the object in progress.
	name                string
	count, audio, image int64
	pass                [len(iterationFigures)]int64
}

func (b *billReader) enter(t tag, bracket byte) {
	switch {
	case t == tagSearchQuery:
		b.bill.WebSearches = 0
	case t == tagPass && bracket == '[':
		b.bill.Passes = nil
	case t >= tagInputDetails:
		b.name, b.count, b.audio, b.image, b.pass = "", 0, 0, 0, [len(b.pass)]int64{}
	}
}

func (b *billReader) leave(t tag) {
	bill := &b.bill
	switch {
	case is(b.name, "audio"):
		b.audio = b.count
	case is(b.name, "image"):
		b.image = b.count
	}
	switch t {
	case tagInputDetails:
		bill.AudioInput, bill.ImageInput = orEarlier(b.audio, bill.AudioInput), orEarlier(b.image, bill.ImageInput)
	case tagOutputDetails:
		bill.AudioOutput, bill.ImageOutput = orEarlier(b.audio, bill.AudioOutput), orEarlier(b.image, bill.ImageOutput)
	case tagCacheDetails:
		bill.AudioCacheRead = orEarlier(b.audio, bill.AudioCacheRead)
		if b.name == "1h" {
			bill.CacheWrite1h = b.count
		}
	case tagPass:
		u := Usage{Input: b.pass[0], CacheRead: b.pass[1], CacheWrite: b.pass[2], Output: b.pass[3], HasInput: true, HasOutput: true}
		bill.LongestPrompt = max(bill.LongestPrompt, u.Prompt())
		if b.name != "" && len(bill.Passes) < maxPasses {
			bill.Passes = append(bill.Passes, Pass{b.name, u})
		}
	}
}

func orEarlier(count, earlier int64) int64 {
	if count > 0 {
		return count
	}
	return earlier
}

func (b *billReader) value(t tag, text []byte) {
	bill := &b.bill
	switch t {
	case tagBillModel:
		bill.Model = nameIn(text, bill.Model)
	case tagBillSpeed:
		bill.Speed = nameIn(text, bill.Speed)
	case tagBillTier:
		bill.Tier = nameIn(text, bill.Tier)
	case tagDetailName:
		b.name = nameIn(text, "")
	case tagSearchQuery:
		bill.WebSearches += int64(min(len(text), 1))
	case tagCost:
		bill.Dollars = parseCost(text, 1)
	case tagCostTicks:
		const ticksInDollar = 1e10
		bill.Dollars = parseCost(text, ticksInDollar)
	case tagVendorCost:
		b.vendorCost = parseCost(text, 1)
	case tagOwnVendorKey:
		b.ownVendorKey = isTrue(text)
	default:
		count := b.countAt(t)
		*count = orEarlier(parseCount(text), *count)
	}
}

func (b *billReader) countAt(t tag) *int64 {
	switch t {
	case tagCacheWrite1h:
		return &b.bill.CacheWrite1h
	case tagCacheWrite12h:
		return &b.bill.CacheWrite12h
	case tagAudioCacheRead:
		return &b.bill.AudioCacheRead
	case tagWebSearches:
		return &b.bill.WebSearches
	case tagToolImageInput:
		return &b.toolInput
	case tagToolImageOutput:
		return &b.toolOutput
	case tagDetailAudio:
		return &b.audio
	case tagDetailImage:
		return &b.image
	}
	return &b.count
}

// nameIn returns a name that does not share the text's memory. An empty one leaves the earlier name.
func nameIn(text []byte, earlier string) string {
	if len(text) == 0 || unsafeString(text) == earlier {
		return earlier
	}
	return intern(truncate(plainText(text), maxModel))
}

// parseCost returns 0 for what cannot be the cost of one call.
func parseCost(text []byte, unitsInDollar float64) float64 {
	const mostDollars = 10_000
	units, _ := strconv.ParseFloat(unsafeString(text), 64)
	if dollars := units / unitsInDollar; dollars > 0 && dollars <= mostDollars {
		return dollars
	}
	return 0
}

// addToolTokens adds to a usage what was reported apart from it.
func (b *billReader) addToolTokens(u *Usage) {
	if u.HasInput {
		u.Input, u.Output = min(u.Input+b.toolInput, maxCount), min(u.Output+b.toolOutput, maxCount)
	}
}

func (b *billReader) finish() Bill {
	bill := b.bill
	if b.servedModel != "" {
		bill.Model = b.servedModel
	}
	bill.Tier = strings.TrimPrefix(bill.Tier, "ON_DEMAND_") // Vertex has ON_DEMAND_PRIORITY
	bill.ImageInput, bill.ImageOutput = bill.ImageInput+b.toolInput, bill.ImageOutput+b.toolOutput
	if b.ownVendorKey {
		bill.Dollars += b.vendorCost
	}
	return bill
}

// Bill returns, after Finish, what the answer has said of its price.
func (r *AnswerReader) Bill() Bill { return r.bill.finish() }
