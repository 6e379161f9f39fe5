package logs

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"stride/internal/result"
)

const (
	rule      = "---------------------------------------------------------------------------------------\n"
	bwHeader  = " #bytes     #iterations    BW peak[MB/sec]    BW average[MB/sec]   MsgRate[Mpps]\n"
	bwRow     = " 65536      5000             10010.00            10000.00\t\t   0.160000\n"
	smallRow  = " 2          5000             8.00               7.63   \t\t   4.000000\n"
	latHeader = " #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    t_stdev[usec]   " +
		"99% percentile[usec]   99.9% percentile[usec] \n"
	latRow = " 2       1000          1.01           9.00         1.10     \t       1.25        \t0.00   \t\t2.00    \t\t9.00   \n"
)

func banner(title string, qps int) string {
	return rule + "                    " + title + "\n Dual-port       : OFF\t\tDevice         : mlx5_0\n" +
		fmt.Sprintf(" Number of qps   : %d\t\tTransport type : IB\n", qps) +
		" Connection type : RC\t\tUsing SRQ      : OFF\n Mtu             : 4096[B]\n" + rule
}

var writeBW = banner("RDMA_Write BW Test", 1)

// digest gives what matters of each run on one line.
func digest(runs []*result.Run) string {
	var lines []string
	for _, run := range runs {
		test := run.Tests[0]
		line := test.Name
		for _, option := range test.Spec.Options() {
			if !option.Positional && option.Name != "size" {
				line += " " + option.Name + "=" + option.Text(test.Spec)
			}
		}
		for _, p := range run.Points {
			if p.Latency != nil {
				line += fmt.Sprintf(" [%d %s p50 %g mean %g]",
					p.SizeBytes, p.Latency.Kind, p.Latency.P50, p.Latency.Mean)
			} else {
				line += fmt.Sprintf(" [%d x%d %.4g]", p.SizeBytes, p.Messages, p.BandwidthGbps)
			}
		}
		lines = append(lines, strings.TrimSpace(line+" "+test.Error+test.UnknownOptions))
	}
	return strings.Join(lines, "; ")
}

func prefixed(prefix, text string) string {
	return prefix + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n"+prefix) + "\n"
}

func TestLogs(t *testing.T) {
	const one = "write bw [65536 x5000 83.89]"
	plain := writeBW + bwHeader + bwRow + rule
	inUnit := func(unit string) string { return writeBW + strings.ReplaceAll(bwHeader, "MB/sec", unit) }
	half := rule + bwHeader + " 65536 5000 5005.00 5000.00 0.080000\n"
	sides := rule + "\n Local results: \n" + half + rule + "\n Remote results: \n" + half
	document := `{"test_info": {"test": "RDMA_Write_BW_Test", "Number_of_qps": 1}, "results": {"MsgSize": 65536, "n_iterations": 5000, "BW_average": %s, "MsgRate": 0.160000}}`
	for name, c := range map[string]struct{ text, want string }{
		"MB means MiB":  {plain, one},
		"MiB":           {inUnit("MiB/sec") + bwRow, one},
		"Gb":            {inUnit("Gb/sec") + " 65536 5000 84.00 83.89 0.160000\n", one},
		"blurred":       {inUnit("Gb/sec") + " 4 5000 0.12 0.12 3.600000\n", "write bw [4 x5000 0.1152]"},
		"CPU column":    {writeBW + strings.Replace(bwHeader, "\n", "    CPU_Util[%]\n", 1) + strings.Replace(bwRow, "\n", " 12.50\n", 1), one},
		"colour":        {"\x1b[32m" + strings.ReplaceAll(plain, "\n", "\x1b[0m\n\x1b[32m"), one},
		"time stamps":   {prefixed("[2020-01-02 03:04:05] ", plain), one},
		"both ends":     {writeBW + writeBW + bwHeader + bwRow + rule + bwHeader + bwRow + rule, one},
		"cut short":     {writeBW + bwHeader + bwRow + " 131072     5000      100", one},
		"JSON in Gb/s":  {fmt.Sprintf(document, "83.89"), one},
		"JSON in MiB/s": {fmt.Sprintf(document, "10000.00"), one},
		"sorted JSON":   {`{"results": {"BW_average": 83.89, "MsgRate": 0.16, "MsgSize": 65536, "n_iterations": 5000}, "test_info": {"test": "RDMA_Write_BW_Test"}}`, one},
		"pdsh": {prefixed("n1: ", writeBW) + prefixed("n2: ", writeBW+bwHeader) + prefixed("n1: ", bwHeader+bwRow) + prefixed("n2: ", smallRow),
			one + "; write bw [2 x5000 0.06401]"},
		"warnings": {writeBW + bwHeader + "Conflicting CPU frequency values detected: 1200.000000 != 2400.000000.\n" + smallRow +
			"Failed to read a clock\n" + bwRow + rule + "error: something else\n", "write bw [2 x5000 0.06401] [65536 x5000 83.89]"},
		"several runs": {"$ ib_write_bw n2\n" + plain + "$ ib_write_bw n2\n" + plain + banner("RDMA_Read Bidirectional BW Test", 4) + bwHeader + bwRow,
			one + "; " + one + "; read bw bidirectional=true qps=4 [65536 x10000 83.89]"},
		"report-both": {banner("RDMA_Write Bidirectional BW Test", 1) + bwHeader + smallRow + sides + bwRow + sides + rule,
			"write bw bidirectional=true [2 x10000 0.06401] [65536 x10000 83.89]"},
		"histogram": {banner("Send Latency Test", 1) + latHeader + "#, usec\n1, 1.01\n2, 1.1\n" + rule + latHeader + latRow + rule,
			"send lat [2 half-round-trip p50 1100 mean 1250]"},
		"run_infinitely": {writeBW + bwHeader + bwRow + bwRow + bwRow, "write bw [65536 x15000 83.89]"},
		"failures": {writeBW + " Unable to Connect the HCA's through the link\n" + writeBW + bwHeader + bwRow + " Completion with error at client\n",
			"write bw Unable to Connect the HCA's through the link; " + one + " Completion with error at client"},
		"RawEth":      {strings.Replace(plain, ": RC", ": RawEth", 1), "write bw RawEth [65536 x5000 83.89] connection=RawEth"},
		"latency":     {banner("Send Latency Test", 1) + latHeader + latRow, "send lat [2 half-round-trip p50 1100 mean 1250]"},
		"old latency": {banner("RDMA_Read Latency Test", 1) + " #bytes #iterations t_min[usec] t_max[usec] t_typical[usec]\n 2 1000 1.0 9.0 2.0\n", "read lat [2 round-trip p50 2000 mean 0]"},
		"timed latency": {banner("Atomic CMP_AND_SWAP Latency Test", 1) + " #bytes  #iterations  t_avg[usec]  tps average\n 8  500000  2.00  500000.00\n",
			"atomic lat atomic-op=compare-swap [8 round-trip p50 0 mean 2000]"},
		// perftest counts an initiator and a target, and shows the SRQ that XRC always has.
		"XRC": {strings.NewReplacer(": RC", ": XRC", "SRQ      : OFF", "SRQ      : ON").Replace(banner("Send Latency Test", 2)) + latHeader + latRow,
			"send lat connection=XRC [2 half-round-trip p50 1100 mean 1250]"},
		"unquoted JSON": {"{\ntest_info: {\ntest: RDMA_Write_Latency_Test,\nTX_depth : 1,\n},\nresults: {\nMsgSize: 2,\nn_iterations: 1000,\nt_typical: 1.10,\nt_avg: 1.25,\npercentile_99.9: 9.00,\n},\n}",
			"write lat [2 half-round-trip p50 1100 mean 1250]"},
	} {
		runs, err := Parse("f", []byte(c.text))
		if err != nil || digest(runs) != c.want {
			t.Errorf("%s: got %q, %v\nwant %q", name, digest(runs), err, c.want)
		}
	}
	for text, want := range map[string]string{
		"\n" + bwHeader + bwRow:                                    "f:2: no title",
		fmt.Sprintf(document, "7.00"):                              "cannot tell whether",
		banner("Send Latency Test", 1) + latHeader + "#, cycles\n": "in cycles",
		inUnit("TB/sec") + bwRow:                                   `"TB/sec"`,
	} {
		if _, err := Parse("f", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := Parse("f", []byte("a shopping list")); !errors.Is(err, ErrNotPerftest) {
		t.Errorf("got %v", err)
	}
}

func TestIDsSurviveAppending(t *testing.T) {
	plain := writeBW + bwHeader + bwRow + rule
	first, _ := Parse("a", []byte(plain))
	later, _ := Parse("b", []byte(plain+plain))
	if first[0].ID != later[0].ID || later[0].ID == later[1].ID {
		t.Errorf("got %s, then %s and %s", first[0].ID, later[0].ID, later[1].ID)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(writeBW + bwHeader + smallRow + bwRow + bwRow + banner("Send Latency Test", 2) + latHeader + latRow)
	f.Add(`test_info: {test: Send_BW_Test}, results: {MsgSize: 2, n_iterations: 5, BW_average: 0.016, MsgRate: 1.0}`)
	f.Fuzz(func(t *testing.T, text string) {
		runs, _ := Parse("f", []byte(text))
		for _, run := range runs {
			for _, p := range run.Points {
				if sum := p.Seconds + p.BandwidthGbps + p.MessagesPerSecond; math.IsNaN(sum) || math.IsInf(sum, 0) {
					t.Errorf("got %+v", p)
				}
			}
		}
	})
}

func TestOnlyTheRunAfterAGPUBufferIsOnAGPU(t *testing.T) {
	plain := writeBW + bwHeader + bwRow + rule
	// The second wording is stride's, where it stands in for perftest.
	for _, line := range []string{"allocated GPU buffer address at 00007f0000000000\n", "allocated 139264 bytes of GPU buffer on GPU 0\n"} {
		runs, err := Parse("a", []byte(line+plain+"deallocating GPU buffer 00007f0000000000\n"+plain))
		if err != nil || !runs[0].Tests[0].OnGPU() || runs[1].Tests[0].OnGPU() {
			t.Errorf("%s: got %+v, %v", line, runs, err)
		}
	}
}
