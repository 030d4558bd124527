package engine_test

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/enginetest"
	"github.com/sluice-engine/sluice/internal/redact"
)

func TestTheStartOfABodyFullOfSecretsEndsInNoHalfOfOne(t *testing.T) {
	t.Parallel()
	const secret, limit = "hush-0123456789-abcdefghijklmnopqrstuvwxyz", 8020
	r := newRigWith(t, enginetest.Setup{Channels: []string{channel("", one, "- {name: next, type: queue}\n", "description: ${secret:S}")}, Env: map[string]string{"S": secret}})
	r.script("one", func(_ context.Context, m *devices.Message) devices.Result {
		m.SetBody([]byte(strings.Repeat(secret+" ", 2000)))
		return devices.Pass()
	})
	r.send("", "m")
	r.awaitAt("c/next", counts{Processed: 1})
	start, err := r.Body(t.Context(), strconv.FormatInt(r.storedIn("c/next")[0].ID, 10), false, limit)
	r.must(err)
	if want := strings.Repeat(redact.Mask+" ", 2000)[:limit]; string(start) != want {
		t.Fatalf("the start has %d bytes, and ends in %q", len(start), start[max(0, len(start)-50):])
	}
}
