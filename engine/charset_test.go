package engine_test

import (
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
)

func TestASearchReadsEachBodyInItsCharset(t *testing.T) {
	t.Parallel()
	r := newRig(t, channel("", one))
	stated := devices.NewMessage([]byte("M\xfcller \x80 123"))
	stated.SetMeta(devices.CharsetEntry, devices.Text("windows-1252"))
	r.emit(stated)
	for _, body := range []string{
		"Müller",
		"\xff\xfeM\x00\xfc\x00l\x001\x002\x003\x00",
		"<?xml version='1.0' encoding='iso-8859-1'?><a>M\xfcller</a>",
		"an ellipsis has the byte of a euro sign: …",
	} {
		r.emit(devices.NewMessage([]byte(body)))
	}
	for text, want := range map[string]int{"Mül": 4, "€": 1, "123": 2, "Möl": 0} {
		page, err := r.q.Messages(t.Context(), inspect.Listing{Filter: record.Filter{Contains: []byte(text)}})
		r.must(err)
		equal(t, "the matches of "+text, len(page.Messages), want)
	}
}

func TestACopyAndASavedTestGetACorrectedCharset(t *testing.T) {
	t.Parallel()
	file := channel("", "- {name: read, type: transform, jq: $text}\n", one)
	r := newSummaryRig(t, file, engine.Options{})
	id := r.emit(devices.NewMessage([]byte("M\xfcller")))[0]
	r.await(counts{Errored: 1})
	r.reload(strings.Replace(file, "type: tap", "type: tap, charset: cp1252", 1), reports)
	r.act(operate.BulkAction{Action: record.Requeue, IDs: []string{id}})
	r.await(counts{Processed: 1})
	_, err := r.q.Send(t.Context(), operate.Draft{CopyOf: id})
	r.must(err)
	r.await(counts{Processed: 2})
	r.wantSeen("one", "Müller", "Müller")

	saved, err := r.As(account.Administrator).TestCase(t.Context(), id)
	r.must(err)
	if !strings.Contains(string(saved.Text), "body_charset: windows-1252") {
		t.Errorf("the test is %s", saved.Text)
	}
}
