package archive_test

import (
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/archive"
)

func TestAnOlderExportIsReadUpToAMaskedLine(t *testing.T) {
	r := archive.NewReader(strings.NewReader(`{"sluice_export":1,"channel":"c","queue":"q"}
{"id":"1","body":"plain"}
{"id":"2","masked":true,"body":"key=[redacted]"}
{"end":true,"messages":2,"masked_messages":1}
`), devices.KB)
	if first, err := r.Next(); err != nil || string(first.Body) != "plain" {
		t.Fatalf("got %+v and %v", first, err)
	}
	if _, err := r.Next(); err == nil || !strings.Contains(err.Error(), "put [redacted] for a secret") {
		t.Errorf("got %v", err)
	}
}
