// Command compare plays the runs of package pooled through `llmlimit serve` and through
// LiteLLM's proxy, and prints their figures. Run it with `make compare`.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"

	"golang.org/x/sync/errgroup"
)

func main() {
	log.SetFlags(0)
	pattern := flag.String("run", "", "play only the runs whose names match this regular `expression`")
	flag.Parse()
	wanted, err := regexp.Compile(*pattern)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("| Run | Gateway | Failed calls | Refused attempts | Other figures |\n|---|---|---|---|---|")
	for _, r := range runs() {
		if !wanted.MatchString(r.name) {
			continue
		}
		if err := compare(context.Background(), r); err != nil {
			log.Fatalf("%s: %v", r.name, err)
		}
	}
}

// compare gives each gateway accounts of its own, and plays them side by side.
func compare(ctx context.Context, r run) error {
	gateways := []gateway{{"llmlimit", startServe}, {"LiteLLM", startLiteLLM}}
	results := make([]result, len(gateways))
	var playing errgroup.Group
	for i, g := range gateways {
		playing.Go(func() (err error) {
			results[i], err = playThrough(ctx, r, g)
			return err
		})
	}
	if err := playing.Wait(); err != nil {
		return err
	}
	for i, got := range results {
		fmt.Printf("| %s | %s | %d of %d | %d | %s |\n", r.name, gateways[i].name, got.Failed, got.Calls, got.Refused, got.other)
		if got.Failed > 0 {
			log.Printf("%s's first failure: %+v", gateways[i].name, got.FirstFailure)
		}
	}
	return nil
}

func playThrough(ctx context.Context, r run, g gateway) (result, error) {
	dir, err := os.MkdirTemp("", "llmlimit-compare-run-")
	if err != nil {
		return result{}, err
	}
	defer os.RemoveAll(dir)
	accounts, play, err := r.open()
	if err != nil {
		return result{}, err
	}
	defer accounts.Close()
	d := &deployment{dir: dir}
	defer d.stop()
	if err := g.start(d, r, accounts); err != nil {
		return result{}, err
	}
	return play(ctx, d.urls)
}
