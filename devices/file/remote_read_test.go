package file

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestRemoteReadContract(t *testing.T) {
	onEachPartner(t, func(t *testing.T, p partner) {
		p.put("in/.keep", "")
		devicetest.CheckSource(t, ReadKind(), fmt.Sprintf("folder: %s\nsettle: 10ms\npoll: 50ms\n%s", p.URL("in"), p.Settings()), func() {
			p.put("in/"+rand.Text(), "1")
			time.Sleep(200 * time.Millisecond)
		})
	})
}

func TestRemoteFilesOfAnyNameAreTakenAndMovedAside(t *testing.T) {
	onEachPartner(t, func(t *testing.T, p partner) {
		b := newRemoteInbox(t, p, "order: name")
		names := []string{"a b+c.csv", "b%2F%.csv", "c&<#=.csv", "d\x01.csv", "größe 日本.csv"}
		for _, name := range names {
			b.put(name, name)
		}
		for _, name := range []string{".hidden", "x.filepart", "x.part", "x.tmp", "y/nested.csv"} {
			b.put(name, "")
		}
		b.put("empty", "")
		b.put("f", strings.Repeat("x", 1025))
		must(t, b.round())
		b.wantStored(names[0], names[1], names[2], names[3], "", "!f", names[4])
		if meta := b.messages[0].Meta; meta["file_name"].Data != names[0] || meta["file_size"].Data != "9" {
			t.Errorf("the metadata is %v", meta)
		}
		if fault := b.messages[5].Fault; !strings.Contains(fault, "--max-body") || !strings.Contains(fault, p.URL(b.folder+"/failed")) {
			t.Errorf("the fault is %s", fault)
		}

		b.put("empty", "again")
		must(t, b.round())
		b.wantFiles(".hidden=", "done/*/empty=again", "done/a b+c.csv=a*", "done/b%2F%.csv=b*", "done/c&<#=.csv=c*", "done/d\x01.csv=d*", "done/empty=",
			"done/größe 日本.csv=g*", "failed/f=x*", "failed/f.reason.txt=*1025 bytes*", "x.filepart=", "x.part=", "x.tmp=", "y/nested.csv=")
	})
}

// Each run loses one request or one answer, so together they stop between every two steps.
func TestALostConnectionAtAnyStepStoresEachFileOnceAndInOrder(t *testing.T) {
	onEachPartner(t, func(t *testing.T, p partner) {
		for step := int64(1); ; step++ {
			b := newRemoteInbox(t, p, "order: name\nmarker: .ok")
			for _, file := range [][2]string{{"a", "1"}, {"a.ok", ""}, {"b", "2"}, {"b.ok", ""}, {"done/b", "old"}} {
				b.put(file[0], file[1])
			}
			// Losing an answer leaves the server as losing the next request does, so one kind of fault covers both.
			var requests atomic.Int64
			p.intercept(func(request) fault {
				if requests.Add(1) == step {
					return cutAnswer
				}
				return noFault
			})
			err := b.round()
			p.intercept(nil)
			if requests.Load() < step {
				must(t, err)
				t.Logf("%d steps", step-1)
				return
			}
			if err == nil || requests.Load() > step {
				t.Errorf("got the error %v, and %d requests after the fault", err, requests.Load()-step)
			}
			if step%2 == 0 {
				b.restart()
			}
			must(t, b.round())
			b.wantStored("1", "2")
			b.wantFiles("done/*/b=2", "done/a=1", "done/b=old")
			if t.Failed() {
				t.Fatalf("that was after a fault at step %d: %v", step, err)
			}
			must(t, b.reader.Close())
		}
	})
}

func TestASilentServerIsAnOutageAndDoesNotBlockAStop(t *testing.T) {
	onEachPartner(t, func(t *testing.T, p partner) {
		b := newRemoteInbox(t, p, "")
		b.put("a", "1")
		ctx, stop := context.WithCancel(t.Context())
		p.intercept(func(r request) fault {
			if !r.transfer {
				return noFault
			}
			stop()
			return hang
		})
		setSilenceTimeout(b.reader.system, time.Hour)
		wantError(t, b.reader.round(ctx, ctx, b.store), "canceled")

		p.intercept(func(request) fault { return hang })
		b.restart()
		setSilenceTimeout(b.reader.system, 200*time.Millisecond)
		if err := b.round(); err == nil || b.reader.outages != 1 {
			t.Errorf("got %v, and %d outages", err, b.reader.outages)
		}
		b.wantStored()

		p.intercept(nil)
		b.restart()
		must(t, b.round())
		b.wantStored("1")
	})
}

func TestTheTimeOfAnOutageDoesNotSettleAFile(t *testing.T) {
	onEachPartner(t, func(t *testing.T, p partner) {
		b := newRemoteInbox(t, p, "")
		b.reader.settle = time.Hour
		b.put("a", "1")
		must(t, b.round())
		b.reader.passTime(time.Hour)
		p.intercept(func(request) fault { return cutRequest })
		for range 2 {
			wantError(t, b.round(), "cannot take files")
		}
		p.intercept(nil)
		must(t, b.round())
		b.wantStored()
		b.reader.passTime(time.Hour)
		must(t, b.round())
		b.wantStored("1")
	})
}

// passTime makes all that the reader has seen older.
func (r *reader) passTime(d time.Duration) {
	for name, s := range r.seen {
		s.arrived, s.changed, s.busy = s.arrived.Add(-d), s.changed.Add(-d), s.busy.Add(-d)
		r.seen[name] = s
	}
	for id, due := range r.rechecks {
		r.rechecks[id] = due.Add(-d)
	}
}

func TestAnUnreadableRemoteFileFailsAlone(t *testing.T) {
	onEachPartner(t, func(t *testing.T, p partner) {
		b := newRemoteInbox(t, p, "order: name")
		b.put("a", "1")
		b.put("b", "2")
		denied := false
		p.intercept(func(r request) fault {
			if !r.transfer || denied {
				return noFault
			}
			denied = true
			return deny
		})
		must(t, b.round())
		b.wantStored("!a", "2")
		b.wantFiles("done/b=2", "failed/a=1", "failed/a.reason.txt=*cannot be read*denied*")
	})
}

func TestAnUnmovableRemoteFileIsReportedOnce(t *testing.T) {
	onEachPartner(t, func(t *testing.T, p partner) {
		b := newRemoteInbox(t, p, "")
		b.put("a", "1")
		p.intercept(func(r request) fault {
			if r.commit {
				return deny
			}
			return noFault
		})
		for range 2 {
			wantError(t, b.round(), "move a: ", "denied")
		}
		b.wantFiles("a=1")
		p.intercept(nil)
		must(t, b.round())
		b.wantStored("!a", "1")
	})
}

func TestAMissingTemporaryFolderIsAnOutage(t *testing.T) {
	onEachPartner(t, func(t *testing.T, p partner) {
		b := newRemoteInbox(t, p, "")
		b.reader.env.Streams = true
		b.put("a", "1")
		temp := t.TempDir()
		t.Setenv("TMPDIR", temp+"/missing")
		wantError(t, b.round(), "TMPDIR")
		t.Setenv("TMPDIR", temp)
		must(t, b.round())
		b.wantStored("1")
		if left := files(t, temp); len(left) > 0 {
			t.Errorf("left %q", left)
		}
	})
}

func TestPollStatusAndPollNow(t *testing.T) {
	b := newInbox(t, "settle: 0s\npoll: 1h")
	var poller devices.Poller = b.reader
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		ended <- poller.Run(ctx, func(_ context.Context, m ...*devices.Message) []devices.Verdict {
			return make([]devices.Verdict, len(m))
		})
	}()
	await := func(fits func(devices.PollStatus) bool) {
		t.Helper()
		enginetest.Eventually(t, func() error {
			status, _ := poller.PollStatus()
			if !fits(status) || time.Until(status.NextPoll) < 30*time.Minute {
				return fmt.Errorf("the status is %+v", status)
			}
			return nil
		})
	}
	await(func(s devices.PollStatus) bool { return s.Found == 0 })
	b.put("a", "1")
	b.put("done", "in the way")
	poller.PollNow()
	await(func(s devices.PollStatus) bool { return strings.Contains(s.Error, "done") })
	must(t, os.Remove(b.path("done")))
	poller.PollNow()
	await(func(s devices.PollStatus) bool { return s.Found == 1 && s.Error == "" })
	stop()
	must(t, <-ended)
	if got := files(t, b.dir); !slices.Contains(got, "done/a") {
		t.Errorf("the files are %q", got)
	}
}

func TestConnectionsThatAreAlwaysCutStillStoreEachFile(t *testing.T) {
	onEachPartner(t, func(t *testing.T, p partner) {
		for _, streams := range []bool{false, true} {
			b := newRemoteInbox(t, p, "order: name")
			b.reader.env.Streams = streams
			var want []string
			for i := range 12 {
				want = append(want, fmt.Sprint(i))
				b.put(fmt.Sprintf("%02d", i), want[i])
			}
			var reads atomic.Int64
			p.intercept(func(r request) fault {
				if r.transfer && reads.Add(1) > 7 {
					return cutAnswer
				}
				return noFault
			})
			wantError(t, b.round(), "cannot take files")
			for len(b.stored) < len(want) {
				before := len(b.stored)
				reads.Store(0)
				if err := b.round(); len(b.stored) == before {
					t.Fatalf("a connection stored nothing after %d files: %v", before, err)
				}
			}
			p.intercept(nil)
			b.wantStored(want...)
		}
	})
}
