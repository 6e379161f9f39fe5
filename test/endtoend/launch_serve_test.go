//go:build !race

package endtoend

import (
	"slices"
	"testing"

	"stride/test/need"
)

// serve starts a server on a host, which ends with the test.
func (c cluster) serve(t *testing.T, host, flags string) *process {
	t.Helper()
	server := c.start(t, "nsenter --net=/run/netns/%s stride serve %s", host, flags)
	server.await("Serving on port")
	return server
}

func TestFabricCommandsThroughServers(t *testing.T) {
	need.Program(t, "nft")
	c := newCluster(t, 6)
	c.run(t, `echo 0123456789abcdef0123 >/run/token; echo another-token-0123456789 >/run/other
		nft 'add table inet login; add chain inet login in { type filter hook input priority 0; }
		add rule inet login in tcp flags == syn reject with tcp reset'`).expect(0)
	// n1 and n2 run the packaged service, n3 and n4 servers that were started by hand, and n6 none.
	const token = "--token-file /run/token"
	c.serve(t, "n1", token+" --port 18514")
	c.serve(t, "n2", token+" --port 18514")
	c.serve(t, "n3", token)
	c.serve(t, "n4", token+" --max-qps 3")
	c.serve(t, "n5", "--open")
	const through = " --launch serve " + token + onSoft0
	const run = "stride fabric run --pattern all-to-all -s 48K -n 10" + through
	const scan = "stride fabric scan -D 20ms -s 4K -t 1 --tolerance 99%%" + through

	t.Run("run, check and scan", func(t *testing.T) {
		ran := c.run(t, run+" --hosts n3,n1,n2").expect(0).document()
		if hostsOf(ran) != "n3 n1 n2" || ran.Points[0].Fabric.Bytes != 6*10*16384 {
			t.Errorf("hosts %q, figures %+v", hostsOf(ran), ran.Points[0].Fabric)
		}
		c.run(t, "stride fabric check -D 20ms --hosts 'n[1-3]'"+through).expect(0)
		c.run(t, scan+" --hosts 'n[1-3]'").expect(0)
	})
	t.Run("the service leaves perftest's port free", func(t *testing.T) {
		const write = "nsenter --net=/run/netns/%s stride write bw -d soft0 -n 10 --no-save %s"
		oneShot := c.start(t, write, "n1", "")
		oneShot.await("Waiting for a client on port 18515")
		c.run(t, write, "n6", token+" n1").expect(0, "Using the service at n1, port 18514")
		c.run(t, write, "n6", "n1").expect(0)
		oneShot.wait().expect(0)
	})
	t.Run("a rerun keeps the servers' port", func(t *testing.T) {
		c.serve(t, "n5", token+" --port 18600")
		c.serve(t, "n6", token+" --port 18600")
		c.run(t, run+" --hosts n5,n6 -p 18600 --out /run/served.json").expect(0)
		c.run(t, "stride history rerun /run/served.json "+token).expect(0)
	})
	t.Run("a server is down", func(t *testing.T) {
		c.run(t, run+" --hosts n1,n2,n6").expect(1, "n6: no server listens")
		faults := faultsOf(c.run(t, scan+" --hosts n1,n2,n3,n6").expect(3).document())
		if !slices.Equal(faults, []string{"unreachable n6"}) {
			t.Errorf("got %q", faults)
		}
	})
	t.Run("refusals", func(t *testing.T) {
		c.run(t, run+" --hosts n1,n2 --token-file /run/other").expect(2, "different tokens")
		c.run(t, "stride fabric scan --launch serve --hosts n1,n2"+onSoft0).expect(2, "the client has none")
		c.run(t, scan+" --hosts n1,n2,n5").expect(2, "cannot use n5: .*not with --open")
		c.run(t, "stride fabric scan --launch serve --hosts n5,n6"+onSoft0).expect(2, "n5: .*without --open")
		c.run(t, run+" --hosts n1,10.77.0.1").expect(2, "the same server")
	})
	t.Run("a server's caps", func(t *testing.T) {
		// n4 has a QP to and from each other host.
		c.run(t, run+" --hosts n1,n4").expect(0)
		c.run(t, run+" --hosts n1,n2,n4").expect(1, "n4.*--max-qps")
		// Each of these jobs fits alone.
		c.run(t, run+" --hosts n1,n4 --beside 'all-to-all -s 48K -n 10'").expect(1, "n4.*--max-qps")
	})
	t.Run("coordinators take turns", func(t *testing.T) {
		holder := c.start(t, "stride fabric run --pattern incast -D 60 --rate 10Mb/s --hosts 'n[1-3]'"+through)
		holder.await("progress")
		forwards := c.start(t, run+" --hosts n1,n2,n3")
		backwards := c.start(t, run+" --hosts n3,n2,n1")
		forwards.await("is busy")
		backwards.await("is busy")
		c.run(t, "kill -9 $(pgrep -f '^stride fabric run --pattern incast')").expect(0)
		forwards.wait().expect(0)
		backwards.wait().expect(0)
	})
}
