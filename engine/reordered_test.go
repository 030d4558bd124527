package engine_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
)

func TestAReloadWarnsOfMessagesThatANewOrderMakesSkipOrRepeatADevice(t *testing.T) {
	t.Parallel()
	device := func(name string) string { return strings.Replace(one, "one", name, 1) }
	three, four, next := device("three"), device("four"), "- {name: next, type: queue}\n"
	r := newRig(t, channel("", one, two, three, four))
	r.script("two", func(_ context.Context, m *devices.Message) devices.Result {
		if string(m.Body()) == "bad" {
			return devices.Fail(errors.New("422"))
		}
		return devices.Delay(time.Now().Add(time.Hour))
	})
	r.send("k", "bad", "later", "later")
	r.await(counts{Delayed: 2, Errored: 1})

	warning := func(messages, effect string) string {
		return "the queue c/q has messages " + messages + ", and in the new order of devices they " + effect +
			"; keep the old order until they are settled, if that matters"
	}
	const atTwo = `(2 waiting and 1 errored) that resume at the device "two"`
	preview := func(what, file string, want ...string) {
		t.Helper()
		r.Rewrite(file)
		planned, err := r.PreviewReload(t.Context())
		r.must(err)
		equalAll(t, what, planned.Warnings, want...)
	}
	preview("a swap beyond the resume point", channel("", one, two, four, three))
	preview("an added and a removed device", channel("", device("new"), two, three))
	preview("two moved ahead", channel("", one, three, four, two), warning(atTwo, `skip "three", "four"`))
	preview("one moved to a later stage", channel("", two, three, four, next, one), warning(atTwo, `repeat "one"`))

	swapped, want := channel("", three, two, one, four), warning(atTwo, `skip "three" and repeat "one"`)
	equalAll(t, "the reload's warnings", r.reload(swapped).Warnings, want)
	equal(t, "the event", r.awaitEvents("messages.stranded", 1)[0].Text, want)
	equalAll(t, "the next reload's warnings", r.reload(swapped).Warnings)
}

func TestAReloadWarnsOfUntriedMessagesWhenADeviceCrossesTheirQueue(t *testing.T) {
	t.Parallel()
	const next = "- {name: next, type: queue, disabled: true}\n"
	r := newRig(t, channel("", one, next, two))
	r.send("k", "a")
	r.await(counts{Processed: 1})
	equalAll(t, "the warnings", r.reload(channel("", one, two, next)).Warnings,
		`the queue c/next has messages (1 waiting and 0 errored) that have yet to start its stage, and in the new order of devices they skip "two"; `+
			"keep the old order until they are settled, if that matters")
}
