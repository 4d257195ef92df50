package limit

import (
	"github.com/llmlimit/llmlimit/internal/wire"
	"github.com/llmlimit/llmlimit/policy"
)

// callMicros prices a usage with its request.
func callMicros(p *policy.Price, d *Demand, u *wire.Usage, bill *wire.Bill) float64 {
	return p.Of[policy.PriceRequest]*policy.Micros + micros(p, d, u, bill)
}

// micros prices all of a usage but the request itself. It takes the tokens as they were reported, whatever weights a limit gives them.
func micros(p *policy.Price, d *Demand, u *wire.Usage, bill *wire.Bill) (sum float64) {
	tokens := TokensOf(d, u)
	images, seconds, pages := piecesOf(d, u)
	counts := [policy.NumPriceKinds]int64{
		policy.PriceInput: tokens[0], policy.PriceCacheRead: u.CacheRead, policy.PriceCacheWrite: u.CacheWrite,
		policy.PriceOutput: u.Output, policy.PriceReasoning: u.Reasoning,
		policy.PriceImage: images, policy.PriceAudioSecond: seconds, policy.PricePage: pages, policy.PriceWebSearch: bill.WebSearches,
	}
	split := func(whole, part policy.PriceKind, count int64) {
		count = max(min(count, counts[whole]), 0)
		counts[whole], counts[part] = counts[whole]-count, counts[part]+count
	}
	split(policy.PriceCacheWrite, policy.PriceCacheWrite1h, bill.CacheWrite1h)
	split(policy.PriceCacheWrite, policy.PriceCacheWrite12h, bill.CacheWrite12h)
	split(policy.PriceCacheRead, policy.PriceAudioCacheRead, bill.AudioCacheRead)
	split(policy.PriceInput, policy.PriceAudioInput, bill.AudioInput-bill.AudioCacheRead)
	split(policy.PriceInput, policy.PriceImageInput, bill.ImageInput)
	split(policy.PriceOutput, policy.PriceAudioOutput, bill.AudioOutput)
	split(policy.PriceOutput, policy.PriceImageOutput, bill.ImageOutput)
	switch {
	case d.Endpoint == wire.EndpointImages && bill.ImageOutput == 0:
		split(policy.PriceOutput, policy.PriceImageOutput, u.Output)
	case d.Endpoint == wire.EndpointSpeech:
		split(policy.PriceOutput, policy.PriceAudioOutput, u.Output)
	}
	for kind, count := range counts {
		if policy.PriceKind(kind) >= policy.PriceRequest {
			count *= policy.Micros
		}
		sum += float64(count) * p.Of[kind]
	}
	return sum
}

// covers reports whether a price has a figure for what an endpoint makes. Some media
// models are billed by the token, but a price for every model is not meant for them.
func covers(p *policy.Price, endpoint wire.Endpoint) bool {
	var own float64
	image, audio, page := p.Of[policy.PriceImage], p.Of[policy.PriceAudioSecond], p.Of[policy.PricePage]
	switch endpoint {
	case wire.EndpointImages:
		own = image
	case wire.EndpointTranscriptions, wire.EndpointSpeech:
		own = audio
	case wire.EndpointOCR:
		own = page
	default:
		return p.CoversText || makesImages(p, endpoint)
	}
	return own > 0 || p.Of[policy.PriceRequest] > 0 || p.Model != "*" && (p.CoversText || image+audio+page == 0)
}

// makesImages reports a model that only its price shows to be one for images, since the endpoint runs any kind.
func makesImages(p *policy.Price, endpoint wire.Endpoint) bool {
	switch endpoint {
	case wire.EndpointPredict, wire.EndpointInvoke, wire.EndpointDashScope, wire.EndpointGenerateContent, wire.EndpointInteractions,
		wire.EndpointInvocations, wire.EndpointJobs, "":
		return p.Of[policy.PriceImage] > 0 && p.Model != "*"
	}
	return false
}
