//go:build !race

package report

import (
	"context"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"stride/internal/result"
	"stride/test/need"
)

var screenshots = flag.String("screenshots", "", "a folder to leave pictures of the pages in")

func startChromium(t *testing.T) context.Context {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(need.Program(t, "chromium")), chromedp.DisableGPU, chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return ctx
}

func evaluate[T any](ctx context.Context, script string) T {
	return must(chromedp.Run(ctx, chromedp.Evaluate[T](script)))
}

func texts(ctx context.Context, selector string) []string {
	return evaluate[[]string](ctx, fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.textContent)", selector))
}

// open loads a page, and checks what must hold for every one, on a desk and on a phone.
func open(ctx context.Context, t *testing.T, name string, document Renderer) {
	path := filepath.Join(t.TempDir(), "report.html")
	if err := os.WriteFile(path, []byte(render(t, document, HTML, Style{})), 0o600); err != nil {
		t.Fatal(err)
	}
	must(chromedp.Run(ctx, chromedp.Navigate("file://"+path)))
	if found := texts(ctx, "script, img, iframe, a, [src], [onerror], link:not([href^='data:'])"); len(found) > 0 {
		t.Errorf("%s has %d elements that run or fetch something", name, len(found))
	}
	for width, scheme := range map[int64]string{1280: "light", 1000: "dark", 390: "light"} {
		must(chromedp.Run(ctx, chromedp.EmulateViewport(width, 900)))
		if evaluate[bool](ctx, "document.documentElement.scrollWidth > innerWidth") {
			t.Errorf("%s scrolls sideways at %d pixels", name, width)
		}
		if *screenshots != "" {
			must(
				chromedp.Call(
					ctx,
					emulation.SetEmulatedMedia,
					emulation.SetEmulatedMediaParams{
						Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
					},
				),
			)
			picture := must(chromedp.Run(ctx, chromedp.FullScreenshot(100)))
			err := os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", name, width)), picture, 0o600)
			if err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestPageInChromium(t *testing.T) {
	ctx := startChromium(t)
	report := beforeAndAfter(t)
	open(ctx, t, "compared", report)
	want := []string{
		"Fail",
		"write bw",
		"At a glance",
		"Findings",
		"Limits",
		"write bw",
		"send lat, half-round-trip",
		"read bw",
		"Trends",
		"Hosts",
		"Runs",
	}
	if got := texts(ctx, "h2"); !slices.Equal(got, want) {
		t.Errorf("sections %q", got)
	}
	contains(t, strings.Join(texts(ctx, "figure h3"), ", "),
		"Bandwidth against size",
		"Bandwidth over time",
		"Latency percentiles",
	)
	got := texts(ctx, "#hosts .differs td")
	if !slices.Equal(got, []string{"device · firmware", "28.39.1002", "28.41.1000"}) {
		t.Errorf("the hosts differ in %q", got)
	}

	// Read a marker against the axis, as a person would.
	read := evaluate[float64](ctx, `(() => {
		const svg = document.querySelector("svg"), middle = e => e.getBoundingClientRect().y + e.getBoundingClientRect().height / 2;
		const grid = [...svg.querySelectorAll(".grid")].map(middle), top = [...svg.querySelectorAll("text.y")].at(-1).textContent;
		const marker = [...svg.querySelectorAll("circle")].find(c => c.textContent.startsWith("after at 8 MiB"));
		return top * (grid[0] - middle(marker)) / (grid[0] - grid.at(-1));
	})()`)
	if want := report.Groups[1].Runs[0].Points[22].BandwidthGbps; math.Abs(read-want) > 1 {
		t.Errorf("%.1f Gb/s is drawn at %.1f", want, read)
	}

	for name, run := range map[string]*result.Run{
		"warnings":     manyWarnings(t),
		"sweep":        twoSweptOptions(t),
		"interference": patternRun("halo3d", "all-to-all", "halo3d together", "all-to-all together"),
		"scan":         twoFaults(result.Ignore{}),
		"silent":       silentSwitches(),
		"rails":        threeTiers.with(portFault("node3")),
		"large-scan":   fiveFaults(),
		"hostile-scan": hostileScan(),
	} {
		open(ctx, t, name, Result{run})
		const screenHeight = 800
		must(chromedp.Run(ctx, chromedp.EmulateViewport(1280, screenHeight)))
		bottom := evaluate[float64](ctx, `document.querySelector("figure").getBoundingClientRect().bottom`)
		if bottom > screenHeight && name != "hostile-scan" {
			t.Errorf("the main chart of %s ends %.0f pixels down", name, bottom)
		}
	}

	open(ctx, t, "hostile", Result{hostileRun(t)})
	if got := texts(ctx, "h1"); !slices.Equal(got, []string{Clean(hostile)}) {
		t.Errorf("the title is %q", got)
	}
}
