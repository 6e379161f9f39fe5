package flowlist

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"stride/internal/textfile"
	"stride/internal/textfile/tree"
)

const clean = `id,from,to,bytes,class,start,after
a,0,node2/mlx5_1,1536,26,,
b,1,0,1048576,,500us,a c
c,2,1,64,46,1.5s,
`

func parseOne(t *testing.T, text string) *List {
	t.Helper()
	decoded, err := textfile.ReadFrom("f.csv", strings.NewReader(text), textfile.FlowList)
	if err != nil {
		t.Fatal(err)
	}
	lists, err := Parse("f.csv", decoded)
	if err != nil || len(lists) != 1 {
		t.Fatalf("%q gave %d lists: %v", text, len(lists), err)
	}
	return lists[0]
}

func TestEveryWayOfSavingAListReadsAlike(t *testing.T) {
	want := parseOne(t, clean)
	if got := want.CSV(); got != clean || want.Bytes != 1050176 || want.Largest != 1<<20 || !want.Timed {
		t.Fatalf("got %+v:\n%s", want, got)
	}
	for _, text := range []string{
		"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		strings.ReplaceAll(clean, "\n", "\r"),
		strings.ReplaceAll(clean, ",", "\t"),
		"sep=;\nTraffic, from Monday\n;;\n\n" + strings.ReplaceAll(clean, ",", ";") + ";;;;\n\n# the end, at last, \"",
		"Waits For,SRC,Dst,Size (KiB),DSCP,start_ms,Flow ID,Comment,\n" +
			"-,0,NODE2/mlx5_1,1.5,26,0,a\n" + `"c, a, a",1.0,00,"1,024",,0.5,b,"say ""hi""",` + "\n,2,1,64 B,46,1500,c",
		"id;from;to;bytes;class;start;after\na;0;node2/mlx5_1;1,5K;26\nb;1;0;1.048.576;;0,0005;\"a;c\"\n" +
			"id;from;to;bytes;class;start;after\nc;2;1;64;46;1,5",
		"id,src_node,receiver_rank,msg_size,class,start_time_microseconds,predecessors\n" +
			"a,0,node2/mlx5_1,1536,26,0,[]\nb,1,0,1M,,500,\"['a', 'c']\"\nc,2,1,64,46,1.5e6,[ ]",
		"from|to|bytes|class|start|id|deps\n0|node2/mlx5_1|1 536|26||'=x\n1|0|1M||500µs|2|'=x 3.0\n2|1|0x40|46|1.5|3|NaN",
	} {
		if got := parseOne(t, text); got.Digest != want.Digest || got.Warnings != nil {
			t.Errorf("%q reads as\n%s%v", text, got.CSV(), got.Warnings)
		}
	}
}

func TestEveryChangeOfTrafficChangesTheDigest(t *testing.T) {
	seen := map[string]bool{parseOne(t, clean).Digest: true}
	for _, change := range [][2]string{
		{"a,0,", "a,3,"}, {"a,0,", "a,1,"}, {"mlx5_1", "mlx5_2"}, {"1536", "1537"}, {",26,", ",27,"}, {"500us", "501us"},
		{"a c", "a"}, {"a c", "c"}, {"class", "tclass"}, {"start", "pause"}, {"c,2,1", "c,2,0"},
	} {
		digest := parseOne(t, strings.Replace(clean, change[0], change[1], 1)).Digest
		if seen[digest] {
			t.Errorf("%q changes nothing", change)
		}
		seen[digest] = true
	}
}

func TestAMistakeGetsItsLineAndCause(t *testing.T) {
	const head = "A title\n\nid,from,to,bytes,class,start,after\na,0,1,1\n"
	for text, want := range map[string]string{
		head + "b,1,1,1":     "f.csv:5: the flow goes from 1 to itself",
		head + "\na,1,0,1":   `f.csv:6: duplicate id: the flow on line 4 is "a" too`,
		head + "b,1,0,1,,,A": `f.csv:5: unknown id: the flow waits for "A", which no flow of its list has; the nearest is "a"`,
		head + "b,1,0,1,,,b": `f.csv:5: "b" waits for itself`,
		head + "x,0,1,1,,,b\nb,1,0,1,,,a c\nc,0,1,1,,,b":     `f.csv:6: a cycle, so none of its flows could start: "b" waits for "c" (line 7), which waits for "b"`,
		head + "b,1,0,1,,,a,a":                               "f.csv:5: the row has more cells than the header's 7",
		head + "b,1,0":                                       "f.csv:5: bytes: the cell is empty",
		head + "b,,0,1":                                      "f.csv:5: from: no rank is given",
		head + "b,1,0,-1":                                    `f.csv:5: bytes: "-1" is not a whole number`,
		head + "b,1,0,17T":                                   "f.csv:5: bytes: \"17T\" is more than the limit of 16T",
		head + "b,1,0,1,64":                                  "f.csv:5: class is a DSCP",
		head + "b,1,0,1,,1700000000":                         `f.csv:5: start: "1700000000" is not a time from 0 to 24h`,
		head + "b,1,0,1,,-1ms":                               "f.csv:5: start:",
		head + "b c,1,0,1\nd,0,1,1,,,b c":                    `so write "b c" without them`,
		head + "#2,1,0,1":                                    "f.csv:5: \"#2,1,0,1\" may be a flow or a comment",
		head + "\"b,1,0,1\nc,0,1,1":                          "f.csv:5: extraneous or missing \" in quoted-field",
		head + strings.Repeat(",", mostCells):                "f.csv:5: the row has more cells than the limit",
		"from;to;bytes\n0;1;1,024":                           "f.csv:2: bytes: \"1,024\" may have decimals or a thousands separator",
		"from;to;bytes;start_us\n0;1;1;1.500":                "f.csv:2: start: \"1.500\" may have decimals",
		"from,to,bytes,size\n0,1,1,1":                        `f.csv:1: the columns "bytes" and "size" both give`,
		"from,to,bytes,aftre\n0,1,1,":                        `f.csv:1: there is no column "aftre"; write "after"`,
		"from,to,bytes,class,tos\n0,1,1,1,4":                 "f.csv:2: the flow has both a class and a tclass",
		"from,to,bytes,iterations\n0,1,1,2\n0,1,1,\n0,1,1,3": "f.csv:4: iterations holds for the whole list",
		"\nfrom,to,amount\n0,1,1":                            `f.csv:2: the header has no column "bytes"`,
		"0,1,1M\n":                                           "f.csv: no line names the columns",
		"from,to,bytes\n":                                    "f.csv: the list has no flows",
		"from,to,bytes\n0,1,0":                               "f.csv:2: no flow has any bytes",
		"from,to,bytes,after\n0,1,1,1":                       "give the flows an id column",
		"PK\x03\x04\x00":                                     "f.csv: not a text file",
	} {
		if _, err := Parse("f.csv", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.100q: got %v, want %s", text, err, want)
		}
	}
}

func TestBareTimesOfMinutesAreRefused(t *testing.T) {
	for text, isRefused := range map[string]bool{
		"start\n0,1,1,0\n0,1,1,60\n0,1,1,5000": true,
		"pause\n0,1,1,1e3":                     true,
		"start\n0,1,1,59\n0,1,1,5000":          false,
		"start\n0,1,1,60s":                     false,
		"start_s\n0,1,1,60":                    false,
	} {
		_, err := Parse("f.csv", []byte("from,to,bytes,"+text))
		if isRefused != (err != nil) || isRefused && !strings.Contains(err.Error(), "f.csv:1: the times have no unit") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestAnUnknownColumnIsNamed(t *testing.T) {
	list := parseOne(t, "from,to,bytes,job,priority\n0,1,1,a,3\n1,0,1,b,3")
	if len(list.Warnings) != 1 || !strings.HasSuffix(list.Warnings[0], `"job", "priority"`) {
		t.Errorf("got %q", list.Warnings)
	}
}

func TestALongChainAndAWideFanIn(t *testing.T) {
	const flows = 50_000
	var rows, all strings.Builder
	for i := range flows {
		fmt.Fprintf(&rows, "f%d,0,1,1,f%d\n", i, i+1)
		fmt.Fprintf(&all, "f%d,", i)
	}
	const head = "id,from,to,bytes,after\n"
	list := parseOne(t, fmt.Sprintf("%s%sf%d,0,1,1\nlast,1,0,1,%q", head, &rows, flows, &all))
	if len(list.Waits(flows+1)) != flows || list.Waits(7)[0] != 8 {
		t.Errorf("the last flow has %d waits", len(list.Waits(flows+1)))
	}
	_, err := Parse("f.csv", fmt.Appendf(nil, "%s%sf%d,0,1,1,f0", head, &rows, flows))
	if err == nil ||
		!strings.HasSuffix(err.Error(), `49995 more, of which the last waits for "f0"; remove one of these waits`) {
		t.Errorf("got %v", err)
	}
}

func TestTooManyFlowsAreRefusedUnread(t *testing.T) {
	if testing.Short() {
		t.Skip("it reads four million lines")
	}
	rows := strings.Repeat("0,1,?\n", MaxFlows)
	for extra, want := range map[string]string{"": "f.csv:2: bytes", "0,1,1": "f.csv:2097154: the file has more flows"} {
		if _, err := Parse(
			"f.csv",
			[]byte("from,to,bytes\n"+rows+extra),
		); err == nil ||
			!strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestASuiteGivesAListInThreeWays(t *testing.T) {
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "f.csv"), []byte(clean), 0o600); err != nil {
		t.Fatal(err)
	}
	block := "|\n  " + strings.ReplaceAll(clean, "\n", "\n  ")
	const items = `
  - {ID: a, src: 0, dst: node2/mlx5_1, size: 1.5K, dscp: 26, comment: first}
  - {id: b, from: 1, to: 0, bytes: 1M, start_us: 500, after: [a, c]}
  - {id: c, from: 2, to: 1, bytes: 64, class: 46, start: 1.5}`
	for text, want := range map[string]string{
		"f.csv": "", block: "", items: "",
		strings.Replace(block, "a c", "x", 1):       "s.yaml:4: unknown id",
		strings.Replace(items, "to: 1", "to: 2", 1): "s.yaml:4: the flow goes from 2 to itself",
		strings.Replace(items, "after", "aftr", 1):  `s.yaml:3: aftr: unknown key; the nearest is "after"`,
		"g.csv": "s.yaml:1: flows: " + filepath.Join(folder, "g.csv"),
	} {
		root, err := tree.Parse(filepath.Join(folder, "s.yaml"), []byte("flows: "+text), textfile.Suite)
		if err != nil {
			t.Fatal(err)
		}
		list, err := Files{}.FromNode(root.Get("flows"))
		if want != "" {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %s", text, err, want)
			}
			continue
		}
		if err != nil {
			t.Fatal(err)
		}
		again, err := Files{}.Recorded(list.Record())
		if err != nil || again.CSV() != clean {
			t.Errorf("%s: got %+v, %v", text, again, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(clean)
	f.Add("Title\ntest;job;src;dst;size_kb;pause;sl;qps;udp_port\nt;j;0;1;1,5;3ms;2;2;49152 49153\n")
	f.Fuzz(func(t *testing.T, text string) {
		lists, err := Parse("f.csv", []byte(text))
		if err != nil {
			return
		}
		for _, list := range lists {
			for flow := range list.Flows {
				for _, awaited := range list.Waits(flow) {
					if int(awaited) == flow || int(awaited) >= len(list.Flows) {
						t.Fatalf("flow %d of %d waits for %d", flow, len(list.Flows), awaited)
					}
				}
			}
			if list.CSV() == "" {
				t.Fatal("it cannot be written")
			}
		}
	})
}
