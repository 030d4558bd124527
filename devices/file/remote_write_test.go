package file

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/internal/testkit/sftptest"
	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

func openRemote(t *testing.T, p partner, path, settings string) *remoteWriter {
	return devicetest.Open(t, WriteKind(), fmt.Sprintf("path: '%s'\n%s%s", p.URL(path), p.Settings(), settings)).(*remoteWriter)
}

// retriedMessage returns a message of one delivery, whose earlier tries may have got no answer.
func retriedMessage() *devices.Message {
	m := devices.NewMessage([]byte("new"))
	m.IdempotencyKey = "delivery"
	m.Unanswered = true
	return m
}

// wantResult writes a message, with a fault in the request that makes its file visible.
func wantResult(t *testing.T, p partner, w *remoteWriter, atCommit fault, want string) {
	t.Helper()
	p.intercept(func(r request) fault {
		if r.commit {
			return atCommit
		}
		return noFault
	})
	if got := w.Process(t.Context(), retriedMessage()); devicetest.Sort(got) != want {
		t.Errorf("got %+v, want %s", got, want)
	}
}

func TestRemoteWriteContract(t *testing.T) {
	onEachPartner(t, func(t *testing.T, p partner) {
		devicetest.CheckProcessor(t, WriteKind(), fmt.Sprintf("path: '%s'\n%s", p.URL("out/{{ $id }}"), p.Settings()))
		if got := p.contents("out"); len(got) != 42 || got["100"] != `{"id":0}` {
			t.Errorf("the files are %q", slices.Sorted(maps.Keys(got)))
		}
	})
}

func TestRemoteFilesStayInTheirFolder(t *testing.T) {
	onEachPartner(t, func(t *testing.T, p partner) {
		w := openRemote(t, p, "a b+%41/{{ $body }}/f", "header: h")
		want := map[string]string{}
		for body, folder := range map[string]string{"": "%", "..": "%2E%2E", "../../x": "%2E.%2F..%2Fx", "u@h:1/?#": "u@h%3A1%2F%3F#", "~": "%7E", "é +": "é %2B"} {
			deliver(t, w, body)
			want[folder+"/f"] = "h\n" + body
		}
		if got := p.contents("a b+%41"); !maps.Equal(got, want) {
			t.Errorf("got %q", got)
		}
		got := w.Process(t.Context(), devices.NewMessage([]byte(strings.Repeat("x", 2000))))
		if devicetest.Sort(got) != "refusal" || !strings.Contains(got.Reason, "too long") {
			t.Errorf("got %+v", got)
		}
	})
}

func TestARefusedRemoteWriteIsDoubtfulAndChangesNothing(t *testing.T) {
	onEachPartner(t, func(t *testing.T, p partner) {
		p.put("out/f", "old")
		w := openRemote(t, p, "out/f", "")
		wantResult(t, p, w, deny, "doubtful")
		wantResult(t, p, w, fail, "doubtful, transient")
		if got := fmt.Sprint(p.contents("out")); got != "map[f:old]" {
			t.Errorf("got %s", got)
		}
	})
}

func TestAWriteWithoutAnAnswerIsCompletedByTheNextTry(t *testing.T) {
	onEachPartner(t, func(t *testing.T, p partner) {
		for name, faults := range map[string][]fault{"a": {cutRequest}, "b": {cutAnswer}, "c": {cutRequest, cutRequest}, "d": {cutRequest, cutAnswer}} {
			p.put(name+"/f", "old")
			w := openRemote(t, p, name+"/f", "")
			for _, fault := range faults {
				wantResult(t, p, w, fault, "unanswered")
			}
			wantResult(t, p, w, noFault, "pass")
			if got := fmt.Sprint(p.contents(name)); got != "map[f:new]" {
				t.Errorf("%s: got %s", name, got)
			}
		}
	})
}

func TestALostConnectionAtAnyStepOfAWriteShowsNoPartialFile(t *testing.T) {
	for _, plain := range []bool{false, true} {
		s := newSFTP(t, sftptest.Options{NoExtensions: plain})
		for step := int64(1); ; step++ {
			folder := fmt.Sprint(step)
			s.put(folder+"/f", "old")
			w := openRemote(t, s, folder+"/f", "")
			var requests atomic.Int64
			s.intercept(func(request) fault {
				if requests.Add(1) == step {
					return cutAnswer
				}
				return noFault
			})
			got := w.Process(t.Context(), retriedMessage())
			if requests.Load() < step {
				break
			}
			body, exists := s.contents(folder)["f"]
			isWhole := body == "old" || body == "new" || plain && !exists
			if !isWhole || !slices.Contains([]string{"outage", "unanswered", "pass"}, devicetest.Sort(got)) {
				t.Errorf("step %d: got %+v, and the file %q", step, got, body)
			}
			wantResult(t, s, w, noFault, "pass")
			if left := s.contents(folder); left["f"] != "new" || len(left) > 1 && !plain {
				t.Errorf("step %d: left %q", step, left)
			}
			must(t, w.Close())
		}
	}
}

func TestAServerThatIsDownIsAnOutage(t *testing.T) {
	sqstest.Setenv(t)
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, closed.Close())
	for _, settings := range []string{"path: sftp://u@%s/f\npassword: pw-secret\nknown_hosts: /dev/null", "path: s3://bucket/f\nendpoint: http://%s"} {
		w := devicetest.Open(t, WriteKind(), fmt.Sprintf(settings, closed.Addr()))
		if got := w.Process(t.Context(), devices.NewMessage(nil)); devicetest.Sort(got) != "outage" || !strings.Contains(got.Reason, "refused") {
			t.Errorf("got %+v", got)
		}
	}
}

func TestARemoteWriteIsRehearsedWithoutAConnection(t *testing.T) {
	for url, settings := range map[string]string{"sftp://u@host.invalid/out/": "password: pw-secret\nknown_hosts: missing", "s3://bucket/out/": ""} {
		config := devicetest.Config(t, WriteKind(), "path: '"+url+"{{ $body }}'\n"+settings).(devices.Rehearser)
		var sent devices.Sending
		device, err := config.Rehearse(devicetest.Env(t), func(_ context.Context, s devices.Sending) devices.StandIn {
			sent = s
			return devices.StandIn{}
		})
		must(t, err)
		deliver(t, device.(devices.Processor), "a/b")
		if sent.Target != url+"a%2Fb" || string(sent.Body) != "a/b" {
			t.Errorf("got %+v", sent)
		}
	}
}
