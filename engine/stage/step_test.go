package stage_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/record"
)

func TestAStepHasTheTypedFieldsOfItsCall(t *testing.T) {
	s := build(
		destination("file", doing(func(m *devices.Message) devices.Result {
			m.Record(devices.Exchange{Target: "/out/7"})
			return devices.Pass()
		})),
		destination("web", doing(func(m *devices.Message) devices.Result {
			m.Record(devices.Exchange{Protocol: devices.HTTP, Code: 201, Request: "POST /orders"})
			return devices.Pass()
		})),
		processor("jq", doing(func(m *devices.Message) devices.Result {
			m.ProgramFailed = true
			m.Summarize(failure.Reason)
			return failure
		})),
	)
	steps := run(t, s, "m").Steps
	if file := steps[0]; file.Target != "/out/7" || file.Exchange != nil {
		t.Errorf("the step with only a target is %+v", file)
	}
	if web := steps[1]; web.Exchange.ReplyStatus() != 201 || web.Destination() != "POST /orders" || web.ProgramFailed {
		t.Errorf("the step with an exchange is %+v", web)
	}
	if jq := steps[2]; !jq.ProgramFailed || !jq.ReasonHasNoMessageData {
		t.Errorf("the step of the failed program is %+v", jq)
	}
	if step := lastStep(run(t, build(processor("d", returning(failure))), "m")); step.ReasonHasNoMessageData {
		t.Errorf("a reason without a summary is marked as safe: %+v", step)
	}
}

func TestAStepsTextsAreRedactedAndLimited(t *testing.T) {
	attempt := run(t, build(destination("out", doing(func(m *devices.Message) devices.Result {
		for range 60 {
			m.Log(slog.LevelInfo, secret)
		}
		m.Record(devices.Exchange{
			Request: secret, Status: secret, Reply: []byte(secret + strings.Repeat("x", 1<<20)),
			ReplyHeaders: map[string]string{"Token": secret},
		})
		// The secret lies across the limit of 2048 bytes.
		return devices.Fail(errors.New(strings.Repeat("x", 2040) + secret + strings.Repeat("x", 100)))
	}))), "m")
	if stored := record.Append("", attempt.Steps...) + attempt.Reason; strings.Contains(stored, secret[:6]) {
		t.Error("a part of the secret would be stored")
	}
	step := lastStep(attempt)
	if len(step.Reason) > 2048+len("…") || len(step.Log) != 51 {
		t.Errorf("the step has a reason of %d bytes and %d log lines", len(step.Reason), len(step.Log))
	}
	if x := step.Exchange; !x.Cut || len(x.Reply) > 16<<10 {
		t.Errorf("the reply has %d bytes, and Cut is %t", len(x.Reply), x.Cut)
	}
}

func TestRestriction(t *testing.T) {
	for name, c := range map[string]struct {
		suffix             string
		usesSecret, before bool
		restrict           *bool
		want               bool
	}{
		"an ordinary change":                {suffix: "x"},
		"a secret is added":                 {suffix: secret, want: true},
		"a change by a device with secrets": {suffix: "x", usesSecret: true, want: true},
		"no change by such a device":        {usesSecret: true},
		"restrict: true":                    {restrict: new(true), want: true},
		"restrict: false":                   {suffix: "x", usesSecret: true, restrict: new(false)},
		"restricted before":                 {before: true, restrict: new(false), want: true},
	} {
		d := processor("d", appending(c.suffix, devices.Pass()))
		d.UsesSecret = c.usesSecret
		d.Restrict = c.restrict
		attempt := newAttempt("m")
		attempt.Message.Restricted = c.before
		build(d).Run(t.Context(), attempt)
		if got := attempt.Message.Restricted; got != c.want {
			t.Errorf("%s: restricted is %t", name, got)
		}
	}
}

func TestOnlyTheStepKeepsARestrictedReason(t *testing.T) {
	d := processor("d", returning(devices.Fail(errors.New("an encoded token"))))
	d.UsesSecret = true
	attempt := run(t, build(d), "m")
	if step := lastStep(attempt); !step.Restricted || step.Reason != "an encoded token" {
		t.Errorf("the step is %+v", step)
	}
	if strings.Contains(attempt.Reason, "token") {
		t.Errorf("the message's reason is %q", attempt.Reason)
	}
}
