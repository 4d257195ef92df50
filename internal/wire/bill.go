package wire

import (
	"cmp"
	"strings"
)

// Bill is what an answer says of its price, beyond its Usage.
type Bill struct {
	// Model is the one that answered. Speed and Tier are the kinds of capacity that it used. Each may be "".
	Model, Speed, Tier string
	// These are the parts of the Usage that have prices of their own. AudioInput includes AudioCacheRead.
	CacheWrite1h, CacheWrite12h, AudioInput, AudioCacheRead, ImageInput, AudioOutput, ImageOutput int64

	WebSearches int64
	// Dollars is the cost that the provider states, or 0. StatesZero means that it does state 0.
	Dollars    float64
	StatesZero bool
	// FeeDollars is a gateway's charge on top of a vendor's that is not stated.
	FeeDollars float64
	// Passes are the parts of the Usage that name a model of their own, such as an advisor.
	Passes []Pass
	// LongestPrompt is that of the largest run that is not in Passes, where the Usage is the sum of several. Otherwise it is 0.
	LongestPrompt int64
}

// The places that only a billReader is told of.
const (
	tagBillModel = numPlainAnswerTags + iota
	tagBillSpeed
	tagBillTier
	tagCacheWrite1h
	tagCacheWrite12h
	tagAudioCacheRead
	tagWebSearches
	tagPremiumSearches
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
	tagOutputItem
	// These are inside such an object.
	tagDetailName
	tagDetailCount
	tagDetailAudio
	tagDetailImage
	tagPassModel
	tagPassType
	tagPassCacheWrite1h
	tagItemType
	tagItemStatus
	tagItemAction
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
		"connectors":                object(members{"web_search": value(tagWebSearches), "web_search_premium": value(tagPremiumSearches)}), // Mistral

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
	premiumSearches       int64
	cost                  costReader
	passes                passReader
	searches              searchCounter

	// These are of the details in progress.
	name                string
	count, audio, image int64
}

func (b *billReader) enter(t tag, bracket byte) {
	switch t {
	case tagSearchQuery:
		b.bill.WebSearches = 0
	case tagPass:
		b.passes.enter(bracket)
	case tagOutputItem:
		b.searches.enter(bracket)
	case tagInputDetails, tagCacheDetails, tagOutputDetails:
		b.name, b.count, b.audio, b.image = "", 0, 0, 0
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
		b.passes.leave()
	case tagOutputItem:
		b.searches.leave()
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
	case tagCost, tagCostTicks, tagVendorCost, tagOwnVendorKey:
		b.cost.value(t, text)
	case tagPassModel, tagPassType, tagPassCacheWrite1h:
		b.passes.value(t, text)
	case tagItemType, tagItemStatus, tagItemAction:
		b.searches.value(t, text)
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
	case tagPremiumSearches:
		return &b.premiumSearches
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
	bill.WebSearches = cmp.Or(bill.WebSearches+b.premiumSearches, b.searches.count())
	bill.Passes, bill.LongestPrompt = b.passes.named, b.passes.longestUnnamed
	bill.CacheWrite1h = max(bill.CacheWrite1h, b.passes.cacheWrite1h) // the figure beside the list leaves some runs out
	b.cost.fill(&bill)
	return bill
}

// Bill returns, after Finish, what the answer has said of its price.
func (r *AnswerReader) Bill() Bill { return r.bill.finish() }
