package simulate

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// drawing is an SVG read back.
type drawing struct {
	Title  string `xml:"title"`
	Height int    `xml:"height,attr"`
	// Parts are the two runs and then the groups.
	Parts []struct {
		Title string     `xml:"title"`
		Texts []string   `xml:"text"`
		Bands []struct{} `xml:"polygon"`
		Bars  []drawnBar `xml:"rect"`
	} `xml:"g"`
}

type drawnBar struct {
	Colour string  `xml:"fill,attr"`
	Width  float64 `xml:"width,attr"`
}

func draw(t *testing.T, w *Workload, o Options) (d drawing) {
	t.Helper()
	svg := compare(t, w, o).SVG()
	err := xml.Unmarshal(svg, &d)
	if err != nil || len(d.Parts) != 2+len(w.Callers) {
		t.Fatalf("want two runs and %d groups: %v\n%s", len(w.Callers), err, svg)
	}
	for _, fault := range []string{"NaN", "Inf", "%!", "<script"} {
		if bytes.Contains(svg, []byte(fault)) {
			t.Errorf("%s is in\n%s", fault, svg)
		}
	}
	return d
}

func TestThePictureShowsCallsInEachState(t *testing.T) {
	w := parse(t, contended)
	d := draw(t, w, Options{})
	if d.Title != w.Title || len(d.Parts[0].Bands) != 3 {
		t.Errorf("got %+v, want the title as it was given, and calls admitted, waiting and failed", d)
	}
}

func TestThePictureOfAnOddWorkloadIsWellFormed(t *testing.T) {
	for _, text := range []string{
		"callers: {burst: 1}", "callers: {per_minute: 1, for: 1ms}",
		"callers: {burst: 2, start: 24h, for: 24h, malformed: true}",
		// The SDK obeys a wait of a day, and the run ends without it.
		"provider: {dialect: azure, limits: {tpm: 1}}\ncallers: {burst: 1, sdk: anthropic-python}",
	} {
		draw(t, parse(t, text), Options{})
	}
}

func TestThePictureShowsEachGroupInBothRuns(t *testing.T) {
	w := parse(t, `
provider: {latency: 900ms, network: 100ms}
callers: [{name: first, sdk: curl, burst: 2}, {name: second, sdk: curl, burst: 4, start: 1s}]`)
	d := draw(t, w, Options{Plugin: configure(t, "limits: {name: a, rpm: 3}", "")})
	const latency = "median 1.0 s, p95 1.0 s"
	for i, want := range [][]string{{"first", "2 of 2", latency, "2 of 2", latency}, {"second", "4 of 4", latency, "1 of 4", latency}} {
		if got := d.Parts[2+i].Texts; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	want := []drawnBar{
		{admittedColour, successWidth}, {tailColour, latencyWidth}, {medianColour, latencyWidth},
		{admittedColour, successWidth / 4}, {failedColour, successWidth * 3 / 4}, {tailColour, latencyWidth}, {medianColour, latencyWidth},
	}
	if got := d.Parts[3].Bars; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestThePictureGrowsWithItsGroups(t *testing.T) {
	w := &Workload{}
	for i := range 20 {
		w.Callers = append(w.Callers, Group{Name: fmt.Sprint(i), Burst: 1})
	}
	if d := draw(t, w, Options{}); d.Height < firstRow+20*rowHeight {
		t.Errorf("a height of %d cuts off the last group", d.Height)
	}
}

func TestThePictureTakesAnyName(t *testing.T) {
	for name, want := range map[string]string{
		`</text><script>"a" & 'b' %d`: `</text><script>"a" & 'b' %d`,
		"bell\a and \xff":             "bell\uFFFD and \uFFFD",
		strings.Repeat("語", 99) + "1": strings.Repeat("語", 28) + "…" + strings.Repeat("語", 26) + "1",
	} {
		d := draw(t, &Workload{Title: name, Callers: []Group{{Name: name, Burst: 1}}}, Options{})
		if got := d.Parts[2].Texts[0]; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
