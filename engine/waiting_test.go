package engine_test

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

func TestAQueueAndItsMessagesSayWhyTheyWait(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: starts or restarts a node many times")
	}
	t.Parallel()
	const retrying = `retrying the device one after attempt \d+ \(503 Service Unavailable\); the next try is at TIME\. ` +
		`The device has been failing since TIME`
	for name, c := range map[string]struct {
		settings string
		result   devices.Result
		prepare  func(r *rig) error
		// These are what the queue and its last message say. FIRST and SECOND stand for ids.
		queue, message string
	}{
		"paused": {prepare: func(r *rig) error { return r.q.Pause(r.t.Context(), "ops", "stocktaking") },
			queue: `The queue was paused by ops at TIME \(stocktaking\)`},
		"disabled":       {settings: "disabled: true", queue: "The queue is disabled in its channel file"},
		"disabled until": {settings: "disabled: [" + openNow(time.Hour) + "]", queue: "The queue is disabled until TIME"},
		"throttled": {settings: "throttle: [{min_gap: 1h}]", result: devices.Pass(),
			queue: "The queue is throttled to one message every 1h"},
		"retrying": {result: devices.Cancel(errors.New("503 Service Unavailable")),
			queue: "Message FIRST is " + retrying, message: "It is behind message FIRST, which is " + retrying},
		"held": {settings: "on_error: hold, concurrency: 2", result: devices.Fail(errors.New("402")),
			queue:   "Message SECOND is held behind the errored message FIRST",
			message: "It is held behind the errored message FIRST"},
		"key paused": {prepare: func(r *rig) error { return r.q.PauseKey(r.t.Context(), "k", "ops", "") },
			queue:   `Message FIRST is waiting for its key "k", which was paused by ops at TIME`,
			message: `It is waiting for its key "k", which was paused by ops at TIME`},
		"delayed": {result: devices.Delay(time.Now().Add(time.Hour)),
			queue: "Only delayed messages are waiting; the first returns at TIME", message: "The device one has delayed it until TIME"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, channel(c.settings, one))
			r.answer("one", c.result)
			if c.prepare != nil {
				r.must(c.prepare(r))
			}
			ids := r.send("k", "1", "2")
			if c.message == "" {
				c.message = c.queue
			}
			fill := strings.NewReplacer("FIRST", ids[0], "SECOND", ids[1], "TIME", `\d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC`)
			want := regexp.MustCompile("^" + fill.Replace(c.queue+`\.\n`+c.message+`\.$`))
			enginetest.Eventually(t, func() error {
				if got := r.status().WaitingReason + "\n" + r.message(ids[1]).WaitingReason; !want.MatchString(got) {
					return fmt.Errorf("the reasons are\n%s\nwant\n%s", got, want)
				}
				return nil
			})
		})
	}
}
