package engine_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/builtin"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/internal/schedule"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

const (
	splitLines = "- {name: lines, type: split, by: lines, on_complete: reports/summaries}\n"
	reports    = "name: reports\ndevices:\n- {name: summaries, type: queue}\n" + two
)

// splitChannel returns a channel whose queue q gets the parts. before is the devices between the source and the split.
func splitChannel(before, settings string) string {
	return "name: c\ndevices:\n- {name: in, type: tap}\n" + before + splitLines + "- {name: q, type: queue" + settings + "}\n" + one
}

func newSummaryRig(t *testing.T, channel string, options engine.Options) *rig {
	options.Maintenance = new(schedule.Schedule)
	r := newRigWith(t, enginetest.Setup{Channels: []string{channel, reports}, Kinds: builtin.Kinds(), Options: options})
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		switch string(m.Body()) {
		case "bad":
			return devices.Fail(devices.Permanent(io.ErrUnexpectedEOF))
		case "skip":
			return devices.Filter("not wanted")
		case "late":
			if !m.Woken {
				return devices.Delay(time.Now().Add(time.Hour))
			}
		}
		return devices.Pass()
	})
	return r
}

func withName(name string, m *devices.Message) *devices.Message {
	m.SourceID = name
	m.SetMeta("file_name", devices.Text(name))
	return m
}

func asBody(name, text string) *devices.Message {
	return withName(name, devices.NewMessage([]byte(text)))
}

func asFile(name, text string) *devices.Message {
	return withName(name, &devices.Message{File: io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))})
}

// wantSummaries waits for the summaries, and compares them without their trace ids.
func (r *rig) wantSummaries(want ...string) {
	r.t.Helper()
	r.awaitCalls("two", len(want))
	var got []string
	for _, body := range r.seen("two") {
		counts, _, _ := strings.Cut(body, `,"trace_id":"`)
		got = append(got, counts)
	}
	equalAll(r.t, "the summaries", got, want...)
}

func summary(name string, processed, filtered, errored int) string {
	const text = `{"parts":%d,"processed":%d,"filtered":%d,"errored":%d,"file_name":%q`
	return fmt.Sprintf(text, processed+filtered+errored, processed, filtered, errored, name)
}

func (r *rig) newestFile() record.SplitProgress {
	r.t.Helper()
	files, err := r.q.Files(r.t.Context(), 1)
	r.must(err)
	return files[0]
}

func TestASummaryComesOnceWhereverTheSplitIs(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		before  string
		message func(name, text string) *devices.Message
	}{
		"a file":             {"", asFile},
		"before the queue":   {"", asBody},
		"between two queues": {"- {name: files, type: queue}\n", asBody},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newSummaryRig(t, splitChannel(c.before, ""), engine.Options{})
			const text = "a\nbad\nskip\nb\nbad\n"
			r.emit(c.message("1.txt", text), c.message("1.txt", text))
			r.wantSummaries(summary("1.txt", 2, 1, 2))
			r.emit(c.message("1.txt", text), c.message("empty.txt", "\n"), c.message("empty.txt", "\n"))
			r.wantSummaries(summary("1.txt", 2, 1, 2), summary("empty.txt", 0, 0, 0))

			// A requeue opens no split again.
			r.script("one", nil)
			r.act(operate.BulkAction{Action: record.Requeue, Filter: &record.Filter{State: record.Errored}})
			r.emit(c.message("2.txt", "c"))
			r.wantSummaries(summary("1.txt", 2, 1, 2), summary("empty.txt", 0, 0, 0), summary("2.txt", 1, 0, 0))
		})
	}
}

func TestASummaryWaitsForADelayedPartAndCountsPurgedOnes(t *testing.T) {
	t.Parallel()
	r := newSummaryRig(t, splitChannel("", ", retention: {processed: 1h, filtered: 1h, errored: 1h}"), engine.Options{})
	r.emit(asFile("1.txt", "a\nbad\nskip\nlate\n"), asFile("2.txt", "b\n"))
	r.wantSummaries(summary("2.txt", 1, 0, 0))
	r.ageByTwoHours()
	_, err := r.Maintenance.Maintain(t.Context())
	r.must(err)
	r.await(counts{Delayed: 1})

	r.sqlColumn(`UPDATE sluice.pending SET due_at = now() WHERE delayed`)
	r.restart()
	r.wantSummaries(summary("2.txt", 1, 0, 0), summary("1.txt", 2, 1, 1))

	// Nothing of a split stays once its parts are purged and a week has passed.
	r.ageByTwoHours()
	r.sqlColumn(`UPDATE sluice.split SET stored_at = stored_at - interval '8 days'`)
	_, err = r.Maintenance.Maintain(t.Context())
	r.must(err)
	equalAll(t, "the rows", r.sqlColumn(`SELECT ((SELECT count(*) FROM sluice.split) + (SELECT count(*) FROM sluice.part_range))::text`), "0")
}

func TestAFilterSelectsOnlyOneFilesParts(t *testing.T) {
	t.Parallel()
	r := newSummaryRig(t, splitChannel("", ""), engine.Options{})
	r.emit(asFile("1.txt", "bad\nbad\n"))
	first := r.newestFile()
	enginetest.Enqueue(t, r.q, "", "bad")
	r.emit(asFile("2.txt", "bad\n"))
	r.await(counts{Processed: 2, Errored: 4})

	filter := record.Filter{State: record.Errored, Split: hex.EncodeToString(first.ID[:])}
	page, err := r.q.Messages(t.Context(), inspect.Listing{Filter: filter})
	r.must(err)
	equal(t, "the failed parts", len(page.Messages), 2)
	equal(t, "their parent", page.Messages[0].Parent, first.Message)
	r.act(operate.BulkAction{Action: record.Shelve, Filter: &filter})
	r.await(counts{Processed: 2, Errored: 2, Shelved: 2})

	viewed, err := r.As(account.Viewer).Splits(t.Context(), page.Messages[0])
	r.must(err)
	if len(viewed) != 1 || viewed[0].FileName != "" || viewed[0].Errored != 2 || viewed[0].Shelved != 2 {
		t.Errorf("a viewer sees %+v", viewed)
	}
}

func TestABrokenFileGivesNoPartsAndCanBeRequeuedWithACharset(t *testing.T) {
	t.Parallel()
	channel := splitChannel("", "")
	r := newSummaryRig(t, channel, engine.Options{MaxBody: 100})
	id := r.emit(asFile("1.txt", "a\nM\xfcller\n"))[0]
	r.await(counts{Errored: 1})
	if reason := r.message(id).Reason; !strings.Contains(reason, "line 2, character 2") || !strings.Contains(reason, "set charset") {
		t.Errorf("the reason is %q", reason)
	}
	large := r.tap.Emit(t.Context(), asFile("2.txt", strings.Repeat("a\n", 100)+"\xfc"))[0]
	if !devices.IsPermanent(large.Err) || !strings.Contains(large.Err.Error(), "line 101") {
		t.Errorf("the verdict is %+v", large)
	}

	r.reload(strings.Replace(channel, "type: tap", "type: tap, charset: windows-1252", 1), reports)
	r.act(operate.BulkAction{Action: record.Requeue, IDs: []string{id}})
	r.wantSummaries(summary("1.txt", 2, 0, 0))
	r.emit(asFile("3.txt", strings.Repeat("a\n", 100)+"\x80"))
	r.wantSummaries(summary("1.txt", 2, 0, 0), summary("3.txt", 101, 0, 0))
	seen := r.seen("one")
	equalAll(t, "the parts", []string{seen[1], seen[len(seen)-1]}, "Müller", "€")
}

func TestAFileContinuesAfterItsStoredParts(t *testing.T) {
	t.Parallel()
	const rows = 5000
	var text strings.Builder
	for i := range rows {
		fmt.Fprintln(&text, i)
	}
	r := newSummaryRig(t, splitChannel("", ", mode: batch, quota: {messages: 2500}"), engine.Options{})
	r.must(r.q.Pause(t.Context(), "test", ""))
	waiting, interrupt := context.WithCancel(t.Context())
	verdicts := make(chan []devices.Verdict)
	go func() { verdicts <- r.tap.Emit(waiting, asFile("1.txt", text.String()), asFile("2.txt", "last")) }()
	r.await(counts{Queued: 2500, Processed: 1})
	interrupt()
	if got := <-verdicts; got[0].Err == nil || got[1].Err == nil {
		t.Fatalf("the verdicts are %+v", got)
	}

	changed := r.tap.Emit(t.Context(), asFile("1.txt", text.String()+"one more"))[0]
	if !devices.IsPermanent(changed.Err) || !strings.Contains(changed.Err.Error(), "it had 5000 parts, of which 2500 are stored") {
		t.Errorf("the verdict is %+v", changed)
	}

	// The file continues even if the source ids are forgotten.
	r.alter(`DELETE FROM sluice.arrival; UPDATE sluice.message SET remember_until = NULL`)
	r.must(r.q.Resume(t.Context()))
	r.emit(asFile("1.txt", text.String()))
	r.wantSummaries(summary("1.txt", rows, 0, 0))
	r.wantSeen("one", strings.Fields(text.String())...)
}

func TestASummaryWaitsForRoomAndEndsALoop(t *testing.T) {
	t.Parallel()
	back := "name: reports\ndevices:\n- {name: summaries, type: queue, quota: {messages: 1}}\n" +
		"- {name: again, type: split, by: lines, on_complete: c/first}\n- {name: rest, type: queue}\n"
	channel := splitChannel("- {name: first, type: queue}\n", "")
	r := newRigWith(t, enginetest.Setup{Channels: []string{channel, back}, Kinds: builtin.Kinds(), Options: engine.Options{MaxHops: 2}})
	r.emit(asBody("1.txt", "a"), asBody("2.txt", "b"), asBody("3.txt", "c"))
	enginetest.AwaitCounts(t, r.MustQueue(t, "reports", "summaries"), counts{Processed: 3, Errored: 3})
}

func TestAPartlyStoredFileIsNotAbandonedSilently(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for the report of a stalled file")
	}
	t.Parallel()
	channel := splitChannel("", ", quota: {messages: 3}")
	text := strings.Repeat("a\n", 10)
	r := newSummaryRig(t, channel, engine.Options{})
	r.must(r.q.Pause(t.Context(), "test", ""))
	waiting, interrupt := context.WithCancel(t.Context())
	verdicts := make(chan []devices.Verdict)
	go func() { verdicts <- r.tap.Emit(waiting, asFile("1.txt", text)) }()
	r.await(counts{Queued: 3, Processed: 1})
	interrupt()
	<-verdicts

	otherCharset := strings.Replace(channel, "type: tap", "type: tap, charset: windows-1252", 1)
	otherSplit := strings.Replace(channel, "by: lines", "by: csv", 1)
	for edit, want := range map[string]bool{otherCharset: true, otherSplit: true, channel + two: false} {
		equal(t, "the risk of "+edit, strings.Contains(fmt.Sprint(r.preview(edit, reports).Risks), "only partly stored"), want)
	}

	r.must(r.q.Resume(t.Context()))
	r.sqlColumn(`UPDATE sluice.split SET stored_at = now() - interval '1 hour'`)
	r.await(counts{Processed: 4, Errored: 1})
	page, err := r.q.Messages(t.Context(), inspect.Listing{Filter: record.Filter{Reason: "only 3 of the 10 parts"}})
	r.must(err)
	equal(t, "the file that is reported", page.Messages[0].Parent, r.newestFile().Message)

	// A file that comes back still continues.
	r.emit(asFile("1.txt", text))
	r.wantSummaries(summary("1.txt", 10, 0, 0))
	r.await(counts{Processed: 11, Errored: 1})
}
