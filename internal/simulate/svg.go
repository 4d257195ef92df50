package simulate

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"strings"
	"time"
)

// The colours are mid-tones on no background, which read on light and dark pages alike.
const (
	inkColour      = "#747d88"
	admittedColour = "#239a7a"
	waitingColour  = "#8ab8ec"
	failedColour   = "#dd6a62"
	upstreamColour = "#e08a1e"
	localColour    = "#9a7be0"
	medianColour   = "#3d7fd6"
	tailColour     = "#a9b3bf"
)

// The layout, in pixels. Each run has a panel: calls above, refused attempts below. The groups follow the legend.
const (
	pictureWidth            = 880
	firstPanel, secondPanel = 62, 490
	panelWidth              = 372
	callsTop, callsBottom   = 62, 226
	barsTop, barsBottom     = 252, 332
	legendLine              = 386
)

// picture is an SVG being drawn. Both panels share its scales.
type picture struct {
	strings.Builder
	span, tick, interval time.Duration
	mostCalls, mostBar   int
}

// SVG draws both runs over time: the calls admitted, waiting and failed, and the attempts refused.
// Below that, it draws each group's successes and their latency.
func (r *Report) SVG() []byte {
	var end time.Duration
	for _, side := range []*Side{&r.Without, &r.With} {
		for _, c := range side.Run.Calls {
			end = max(end, c.settled())
		}
	}
	p := &picture{tick: roundSpan(end, 6), interval: roundSpan(end, 60), mostCalls: roundCount(max(r.Without.Calls, r.With.Calls))}
	p.span = (end/p.interval + 1) * p.interval
	without, with := r.Without.Run.series(p.span, p.interval), r.With.Run.series(p.span, p.interval)
	p.mostBar = roundCount(max(without.tallestBar(), with.tallestBar()))
	height := firstRow + len(r.With.Groups)*rowHeight + rowBarHeight

	p.printf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" height="%[2]d" role="img" fill="%s" font-size="12" `+
		`font-family="-apple-system, 'Segoe UI', Helvetica, Arial, sans-serif">`, pictureWidth, height, inkColour)
	p.printf(`<title>%s</title>`, escape(cmp.Or(r.Title, "A simulated workload")))
	p.printf(`<desc>Without llmlimit, %s. With it, %s.</desc>`, r.Without.caption(), r.With.caption())
	p.panel(firstPanel, "Without llmlimit", &r.Without, without)
	p.panel(secondPanel, "With llmlimit", &r.With, with)
	p.axisTitle((callsTop+callsBottom)/2, "calls")
	p.axisTitle((barsTop+barsBottom)/2, "refusals / "+shortTime(p.interval))
	p.legend(r.With.RefusedLocally > 0)
	p.groups(r.Without.Groups, r.With.Groups)
	p.printf(`</svg>`)
	return []byte(p.String())
}

func (s *Side) caption() string {
	return fmt.Sprintf("%d of %d calls succeed, %d refusals upstream", s.Succeeded, s.Calls, s.RefusedUpstream)
}

// escape also replaces the characters that XML forbids, one of which would blank the whole picture.
func escape(text string) string {
	var out strings.Builder
	_ = xml.EscapeText(&out, []byte(text)) // a Builder never fails
	return out.String()
}

func (p *picture) printf(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

func (p *picture) panel(left int, title string, side *Side, s *series) {
	p.printf(`<g transform="translate(%d)">`, left)
	p.printf(`<text y="22" font-size="17" font-weight="600">%s</text>`, title)
	p.printf(`<text y="43" font-size="13">%s</text>`, side.caption())
	p.grid(callsTop, callsBottom, p.mostCalls)
	p.grid(barsTop, barsBottom, p.mostBar)
	none := func(int) int { return 0 }
	admitted := func(i int) int { return s.admitted[i] }
	alive := func(i int) int { return s.arrived[i] - s.failed[i] }
	p.band(admittedColour, none, admitted)
	p.band(waitingColour, admitted, alive)
	p.band(failedColour, alive, func(i int) int { return s.arrived[i] })
	for i := range s.local {
		p.bar(upstreamColour, i, 0, s.upstream[i])
		p.bar(localColour, i, s.upstream[i], s.local[i])
	}
	for t := time.Duration(0); t <= p.span; t += p.tick {
		p.printf(`<path d="M%.1f %dv4" stroke="%s"/><text x="%.1[1]f" y="%[4]d" text-anchor="middle">%s</text>`,
			p.x(t), barsBottom, inkColour, barsBottom+18, shortTime(t))
	}
	p.printf(`</g>`)
}

func (p *picture) x(t time.Duration) float64 { return panelWidth * float64(t) / float64(p.span) }

func (p *picture) grid(top, bottom, most int) {
	for half := range 3 {
		y := bottom - half*(bottom-top)/2
		p.printf(`<path d="M0 %dh%d" stroke="%s" stroke-opacity=".35"/><text x="-6" y="%d" text-anchor="end">%s</text>`,
			y, panelWidth, inkColour, y+4, shortCount(half*most/2))
	}
}

// band fills the area between two curves, unless it is empty.
func (p *picture) band(colour string, lower, upper func(step int) int) {
	empty := true
	var points []string
	trace := func(curve func(int) int, i int) {
		// A point inside a level stretch adds nothing.
		if i == 0 || i == steps || curve(i-1) != curve(i) || curve(i+1) != curve(i) {
			y := callsBottom - (callsBottom-callsTop)*float64(curve(i))/float64(p.mostCalls)
			points = append(points, fmt.Sprintf("%.1f,%.1f", panelWidth*float64(i)/steps, y))
		}
	}
	for i := range steps + 1 {
		empty = empty && upper(i) == lower(i)
		trace(upper, i)
	}
	for i := range steps + 1 {
		trace(lower, steps-i)
	}
	if !empty {
		p.printf(`<polygon fill="%s" fill-opacity=".9" points="%s"/>`, colour, strings.Join(points, " "))
	}
}

// bar is at least a pixel tall, so that a lone refusal shows.
func (p *picture) bar(colour string, index, below, count int) {
	if count == 0 {
		return
	}
	unit := (barsBottom - barsTop) / float64(p.mostBar)
	height := max(1, unit*float64(count))
	p.printf(`<rect fill="%s" x="%.1f" y="%.1f" width="%.1f" height="%.1f"/>`,
		colour, p.x(time.Duration(index)*p.interval)+0.5, barsBottom-unit*float64(below)-height, p.x(p.interval)-1, height)
}

func (p *picture) axisTitle(middle int, text string) {
	p.printf(`<text transform="translate(16 %d) rotate(-90)" text-anchor="middle">%s</text>`, middle, text)
}

func (p *picture) legend(withLocal bool) {
	const swatch, letter, gap = 12, 7, 36
	entries := [][2]string{{admittedColour, "admitted"}, {waitingColour, "waiting"}, {failedColour, "failed"}, {upstreamColour, "refused by the provider"}}
	if withLocal {
		entries = append(entries, [2]string{localColour, "refused by llmlimit"})
	}
	x := firstPanel
	for _, e := range entries {
		p.printf(`<rect fill="%s" x="%d" y="%d" width="%d" height="%[4]d" rx="2"/><text x="%d" y="%d" font-size="13">%s</text>`,
			e[0], x, legendLine-swatch+1, swatch, x+swatch+6, legendLine, e[1])
		x += gap + letter*len(e[1])
	}
}

func shortTime(d time.Duration) string {
	switch {
	case d >= 2*time.Hour && d%time.Hour == 0:
		return fmt.Sprintf("%g h", d.Hours())
	case d >= time.Minute && d%time.Minute == 0:
		return fmt.Sprintf("%g min", d.Minutes())
	}
	return fmt.Sprintf("%g s", d.Seconds())
}

func shortCount(n int) string {
	if n >= 1000 {
		return fmt.Sprintf("%gk", float64(n)/1000)
	}
	return fmt.Sprint(n)
}
