package pricelist

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/llmlimit/llmlimit/internal/document"
	"github.com/llmlimit/llmlimit/policy"
)

// offer is one entry of the list: what one seller asks for one model.
type offer struct {
	key   string
	entry entry
	// model is the name that a request gives.
	model  string
	seller seller
	rank   int
	// prefixed means that the key starts with the provider. LiteLLM looks such a key up first.
	prefixed bool
	// sized means that the key names an image's size or quality.
	sized bool
	rates rates
}

var (
	imageOption = regexp.MustCompile(`^(?:low|medium|high|standard|hd|\w+-steps|(\d+|max)-x-(\d+|max))/`)
	awsRegion   = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]+)+-\d$`)
	sizeClass   = regexp.MustCompile(`^(together|fireworks)-ai-`)
)

// newOffer's error says why the entry is of no use.
func newOffer(key string, e entry) (o offer, err error) {
	o = offer{key: key, entry: e, model: strings.ToLower(key)}
	o.seller, o.rank = sellerOf(e.provider())
	pixels := o.cutImageOptions()
	o.cutProvider()
	pixels = max(pixels, o.cutImageOptions())
	o.cutRoute()
	switch {
	case o.seller.provider == "azure" && strings.Contains(o.model, "/"):
		return o, errors.New("it is for one of Azure's data zones or services, which a call does not show")
	case !document.IsWord(o.model, "-_.:/@+") || sizeClass.MatchString(o.model) || strings.Contains(o.model, "-commitment/"):
		return o, errors.New("it is a commitment or a class of models, which no request names")
	}
	o.rates, err = e.rates(pixels)
	return o, err
}

// cutImageOptions returns the pixels in the size that the name started with, or 0.
func (o *offer) cutImageOptions() (pixels float64) {
	for strings.HasPrefix(o.entry.mode(), "image") && imageOption.MatchString(o.model) {
		option := imageOption.FindStringSubmatch(o.model)
		width, _ := strconv.ParseFloat(option[1], 64)
		height, _ := strconv.ParseFloat(option[2], 64)
		o.model, o.sized, pixels = o.model[len(option[0]):], true, max(pixels, width*height)
	}
	return pixels
}

func (o *offer) cutProvider() {
	first, rest, found := strings.Cut(o.model, "/")
	_, isProvider := document.FindName(first, o.seller.names)
	if found && isProvider {
		o.model, o.prefixed = rest, true
	}
}

// cutRoute takes off what LiteLLM puts between the provider and the model, and narrows the seller to match.
func (o *offer) cutRoute() {
	route, rest, found := strings.Cut(o.model, "/")
	aws := o.seller.provider == "bedrock"
	switch {
	case !found:
		return
	case aws && route == "claude_platform":
		o.seller = seller{provider: "anthropic", hosts: []string{"aws-external-anthropic.*.api.aws"}}
	case aws && awsRegion.MatchString(route) && o.seller.hosts != nil:
		o.seller = seller{provider: "bedrock", hosts: []string{strings.Replace(o.seller.hosts[0], "*", route, 1)}}
	case aws && awsRegion.MatchString(route):
		o.seller = seller{provider: "bedrock", hosts: []string{"*." + route + ".*"}}
	case aws && (route == "invoke" || route == "converse"), o.seller.provider == "azure" && strings.HasPrefix(route, "global"):
		o.prefixed = false // the plain key comes first
	default:
		return
	}
	o.model = rest
}

// compareOffers puts the better of two rivals first. Of an image's sizes that is the dearest, so that a budget holds.
func compareOffers(a, b offer) int {
	return cmp.Or(
		trueFirst(!a.sized, !b.sized), a.rank-b.rank, trueFirst(a.prefixed && !a.sized, b.prefixed && !b.sized),
		cmp.Compare(b.rates[condition{}][policy.PriceImage], a.rates[condition{}][policy.PriceImage]), cmp.Compare(a.key, b.key),
	)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func (o offer) competesWith(better offer) bool {
	if !o.seller.recognised() {
		return better.seller.vendor
	}
	return o.seller.provider == better.seller.provider && slices.Equal(o.seller.hosts, better.seller.hosts)
}

func (o offer) costsTheSame(other offer) bool {
	for _, u := range uplifts {
		if o.entry.number(u.field) != other.entry.number(u.field) {
			return false
		}
	}
	return maps.EqualFunc(o.rates, other.rates, maps.Equal)
}

// uncounted are the charges that a prices section cannot express.
var uncounted = []struct {
	field  *regexp.Regexp
	remark string
}{
	{regexp.MustCompile(`^off_peak_pricing$`), "off-peak discounts are not applied"},
	{regexp.MustCompile(`^output_cost_per_image_\d`), "every size of image has one price"},
	{regexp.MustCompile(`video|_per_audio_per_second|^cache_read_input_image|^cache_creation_input_audio`), "some video, audio or cached media has a rate of its own, which is not applied"},
	{regexp.MustCompile(`^(annotation|citation|google_maps|code_interpreter)`), "fees for maps, citations, annotations or code are not counted"},
}

// omissions says where a bill can differ from the offer's rates.
func (o offer) omissions() (remarks []string) {
	if o.sized {
		remarks = append(remarks, "every image has the price of the dearest size and quality")
	}
	if o.entry.part("provider_specific_entry").number("us") > 0 {
		remarks = append(remarks, "the surcharge for inference_geo is not applied")
	}
	searchesByCall := strings.HasPrefix(o.model, "gemini") || strings.HasPrefix(o.model, "sonar")
	if searchesByCall && o.rates[condition{}][policy.PriceWebSearch] > 0 && o.entry.text("web_search_billing_unit") != "per_query" {
		remarks = append(remarks, "search is billed by the call, but counted by the searches that an answer reports")
	}
	fields := slices.Collect(maps.Keys(o.entry))
	for _, u := range uncounted {
		if slices.ContainsFunc(fields, func(f string) bool { return isCharge(f) && u.field.MatchString(f) }) {
			remarks = append(remarks, u.remark)
		}
	}
	return remarks
}
