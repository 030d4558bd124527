package file

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

// appendTo appends to a file that has been taken, as a writer on another
// machine can.
func (b *inbox) appendTo(name, text string) {
	f, err := os.OpenFile(b.path(name), os.O_WRONLY|os.O_APPEND, 0)
	must(b.t, err)
	_, err = f.WriteString(text)
	must(b.t, errors.Join(err, f.Close()))
}

func (b *inbox) last() *devices.Message { return b.emitted[len(b.emitted)-1] }

func TestAFileThatChangesAfterItWasStoredIsErroredOnce(t *testing.T) {
	for name, between := range map[string]func(*inbox){"running": func(*inbox) {}, "restarted": (*inbox).restart} {
		t.Run(name, func(t *testing.T) {
			withFakeClock(t, "settle: 0s", func(t *testing.T, b *inbox) {
				const odd = "a \"b\"\n.csv"
				for _, body := range []string{"first", "ha"} {
					b.put(odd, body)
					must(t, b.round(body))
				}
				second := "done/" + b.last().SourceID
				time.Sleep(3 * time.Hour)
				must(t, b.round())
				between(b)
				b.appendTo(second, "lf")
				time.Sleep(time.Hour)
				must(t, b.round("!"+odd))
				if fault := b.last().Fault; !strings.Contains(fault, `"a \"b\"\n.csv" changed after it was taken, from 2 to 4 bytes`) {
					t.Errorf("the reason is %s", fault)
				}
				between(b)
				must(t, b.round())
				b.wantFiles("done/"+odd+"=first", "failed/"+odd+"=half", "failed/"+odd+".reason.txt=*changed*")
			})
		})
	}
}

func TestOnlyDifferentContentCountsAsAChange(t *testing.T) {
	withFakeClock(t, "settle: 0s", func(t *testing.T, b *inbox) {
		b.put("a", "1\x00")
		must(t, b.round("1\x00"))
		must(t, os.Chtimes(b.path("done/a"), time.Time{}, time.Unix(1, 0)))
		must(t, b.round())
		b.put("done/a", "12") // as a copy does that sets the size first
		must(t, b.round("!a"))
	})
}

func TestAChangeIsNotMistakenForARedelivery(t *testing.T) {
	b := newInbox(t, "settle: 0s")
	b.put("a", "ha")
	b.verdict = func(*devices.Message) error { return errors.New("the commit's reply is lost") }
	if b.round("ha") == nil {
		t.Error("the outage was not reported")
	}
	b.appendTo(".sluice/test/"+b.last().SourceID, "lf")
	if b.round("!a") == nil {
		t.Error("the outage was not reported")
	}
	b.wantFiles(".sluice/test/*/a=half")
	b.restart()
	must(t, b.round("!a"))
	if e := b.emitted; e[0].SourceID == e[1].SourceID || e[1].SourceID != e[2].SourceID {
		t.Errorf("the ids are %s, %s and %s", e[0].SourceID, e[1].SourceID, e[2].SourceID)
	}
	b.wantFiles("failed/a=half", "failed/a.reason.txt=*")
}

func TestALaterFileAtTheSamePathIsNotAChange(t *testing.T) {
	for _, channel := range []string{"test", "other"} {
		withFakeClock(t, "settle: 0s", func(t *testing.T, b *inbox) {
			b.put("a", "1")
			must(t, b.round("1"))
			time.Sleep(time.Hour)
			must(t, b.round())
			must(t, os.Remove(b.path("done/a")))
			own := b.reader.claims
			b.reader.claims = claimsOf(channel)
			b.put("a", "22")
			must(t, b.round("22"))
			b.reader.claims = own
			time.Sleep(time.Hour)
			must(t, b.round())
			b.wantFiles("done/a=22")
		})
	}
}

func TestRecordsAreDeletedWithTheirFilesOrAfterADay(t *testing.T) {
	withFakeClock(t, "settle: 0s", func(t *testing.T, b *inbox) {
		wantRecords := func(n int) {
			t.Helper()
			must(t, b.round())
			if got := files(t, b.path(".sluice")); len(got) != n {
				t.Errorf("the records are %q, want %d", got, n)
			}
		}
		for _, name := range []string{"a", "b"} {
			b.put(name, name)
			must(t, b.round(name))
		}
		wantRecords(2)
		must(t, os.Remove(b.path("done/a")))
		time.Sleep(23 * time.Hour)
		wantRecords(1)
		time.Sleep(time.Hour)
		wantRecords(0)
	})
}
