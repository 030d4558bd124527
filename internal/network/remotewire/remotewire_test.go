package remotewire_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/network/remotewire"
)

func TestLimitsAndBadRequests(t *testing.T) {
	const one = `{"id":"a","size":2}` + "\n\n\n"
	if messages, err := remotewire.Decode([]byte(strings.Repeat(one, remotewire.MaxMessages))); err != nil || len(messages) != remotewire.MaxMessages {
		t.Errorf("got %d messages and %v", len(messages), err)
	}
	for _, request := range []string{strings.Repeat(one, remotewire.MaxMessages+1), strings.Repeat(" ", int(remotewire.MaxBytes)) + one} {
		if _, err := remotewire.Decode([]byte(request)); !errors.Is(err, remotewire.ErrTooLarge) {
			t.Errorf("%d bytes: got %v", len(request), err)
		}
	}
	for request, want := range map[string]string{
		one + "hello":                              "message 2: it does not begin with a line of JSON",
		`{"size":0}`:                               "no id",
		`{"id":"a","size":-1}`:                     "its size is -1",
		`{"id":"a","size":3}` + "\nab":             "2 bytes follow",
		`{"id":"a","metadata":{"n":{"type":"x"}}}`: "unknown type",
	} {
		if _, err := remotewire.Decode([]byte(request)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", request, err)
		}
	}
}

func TestTheRestrictedFlagIsSent(t *testing.T) {
	for _, restricted := range []bool{false, true} {
		head, err := remotewire.Head(&devices.Message{IdempotencyKey: "a", Restricted: restricted})
		if err != nil {
			t.Fatal(err)
		}
		messages, err := remotewire.Decode(head)
		if err != nil || messages[0].Restricted != restricted || strings.Contains(string(head), "restricted") != restricted {
			t.Errorf("%s gave %+v and %v", head, messages, err)
		}
	}
}
