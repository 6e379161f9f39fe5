// Command bench measures stride beside other tools, and prints a Markdown table of targets met
// and missed. docs/performance.md gives the method.
//
// To add a comparison, add a file that calls register.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

func main() {
	filter := flag.String("run", "", "measure only the rows whose names match this `regexp`")
	skip := flag.String("skip", "^$", "leave out the rows whose names match this `regexp`")
	rounds := flag.Int("rounds", 6, "pairs of runs per row; a 95% interval needs 6")
	scans := flag.Int("scans", 10, "runs of each scan/ and monitor/ row")
	soak := flag.Duration("soak", 30*time.Minute, "length of "+soakRow)
	stride := flag.String("stride", "bin/stride", "the `binary` to measure")
	list := flag.Bool("list", false, "list the rows and measure nothing")
	guest := flag.Bool("guest", false, "measure the lab's rows here, and print their samples as JSON")
	flag.Parse()

	if *list {
		*filter = cmp.Or(*filter, ".")
	}
	chosen, err := choose(*filter, *skip)
	if err != nil || *rounds < 1 || *scans < 1 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "bench:", errors.Join(err, errors.New("see -help and -list")))
		os.Exit(2)
	}
	if *list {
		for _, r := range chosen {
			fmt.Printf("%-24s %s\n", r.name, r.title)
		}
		return
	}
	if err := run(chosen, *rounds, *scans, *soak, *stride, *guest); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func choose(filter, skip string) ([]row, error) {
	wanted, wantedErr := regexp.Compile(filter)
	unwanted, unwantedErr := regexp.Compile(skip)
	if err := errors.Join(wantedErr, unwantedErr); err != nil {
		return nil, err
	}
	leftOut := func(r row) bool {
		// The monitor's rows take an hour and a half, so they run only when asked for.
		isUnasked := filter == "" && strings.HasPrefix(r.name, "monitor/")
		return isUnasked || !wanted.MatchString(r.name) || unwanted.MatchString(r.name)
	}
	chosen := slices.DeleteFunc(rows, leftOut)
	if len(chosen) == 0 {
		return nil, errors.New("no row matches")
	}
	return chosen, nil
}

func run(chosen []row, rounds, scans int, soak time.Duration, stride string, guest bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	// Some rows run in another folder.
	if strings.Contains(stride, "/") {
		if stride, err = filepath.Abs(stride); err != nil {
			return err
		}
	}
	bench := &rig{ctx: ctx, dir: dir, stride: stride}
	if guest {
		return json.NewEncoder(os.Stdout).Encode(bench.measure(chosen, rounds))
	}

	var here, inLab, scanned, monitored []row
	soaks := false
	for _, r := range chosen {
		switch {
		case r.scan != nil:
			scanned = append(scanned, r)
		case r.monitor != nil:
			monitored = append(monitored, r)
		case r.name == soakRow:
			soaks = true
		case r.inLab:
			inLab = append(inLab, r)
		default:
			here = append(here, r)
		}
	}
	if len(here)+len(inLab) > 0 {
		results := append(bench.measure(here, rounds), bench.measureInLab(inLab, rounds)...)
		err = printTable(os.Stdout, append(here, inLab...), results)
		fmt.Println()
	}
	if scanned != nil {
		err = errors.Join(err, printScans(os.Stdout, scanned, bench.scan(scanned, scans)))
	}
	if monitored != nil {
		err = errors.Join(err, bench.monitor(os.Stdout, monitored, scans))
	}
	if soaks {
		err = errors.Join(err, bench.soak(os.Stdout, soak))
	}
	return err
}
