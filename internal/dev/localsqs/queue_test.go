package localsqs_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/internal/testkit/proptest"
)

func TestOnlyTheNewestHandleDeletes(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false, settings{"VisibilityTimeout": "1"})
	f.Send(t, f.url, "", "once")
	stale := f.expect(1, "once")[0]
	f.expect(1, "")
	fresh := f.expect(1, "once")[0] // the poll wakes when the time-out ends
	if *fresh.MessageId != *stale.MessageId || fresh.Attributes["ApproximateReceiveCount"] != "2" {
		t.Fatalf("redelivered as %s with %v", *fresh.MessageId, fresh.Attributes)
	}
	wantCode(t, f.delete(stale), "")
	if f.Depth(t, f.url) != 1 {
		t.Fatal("a stale handle deleted the message")
	}
	wantCode(t, f.delete(fresh), "")
	if f.Depth(t, f.url) != 0 {
		t.Fatal("the newest handle did not delete the message")
	}
}

func TestChangingVisibility(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false, nil)
	f.Send(t, f.url, "", "x")
	m := f.expect(1, "x")[0]
	wantCode(t, f.hide(m, 43_201), "InvalidParameterValue")
	wantCode(t, f.hide(types.Message{ReceiptHandle: aws.String("made-up")}, 5), "ReceiptHandleIsInvalid")
	wantCode(t, f.hide(m, 0), "")
	wantCode(t, f.hide(m, 5), "MessageNotInflight")
	f.expect(1, "x")
}

func TestDelayedMessageIsCountedAndPassed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, false, nil)
	_, err := f.send(sqs.SendMessageInput{MessageBody: aws.String("late"), DelaySeconds: 1})
	wantCode(t, err, "")
	f.Send(t, f.url, "", "prompt")
	f.expect(10, "prompt")
	if depth := f.Depth(t, f.url); depth != 2 {
		t.Fatalf("depth %d, want 2", depth)
	}
	f.expect(10, "late")
}

func TestFIFOGroupIsLockedWhileAnyOfItIsInFlight(t *testing.T) {
	t.Parallel()
	f := newFixture(t, true, nil)
	f.Send(t, f.url, "red", "r1", "r2", "r3")
	f.Send(t, f.url, "blue", "b1")
	inFlight := f.expect(2, "r1 r2")
	f.expect(10, "b1")
	wantCode(t, f.hide(inFlight[0], 0), "")
	f.expect(10, "")
	wantCode(t, f.delete(inFlight[0]), "InvalidParameterValue")
	wantCode(t, f.hide(inFlight[1], 0), "")
	f.expect(10, "r1 r2 r3")
}

// Whatever is received, deleted and released, each receive gives the oldest
// undeleted messages of groups that have nothing in flight.
func TestFIFOAgainstAModel(t *testing.T) {
	server := newFixture(t, true, nil)
	proptest.Check(t, func(r *rapid.T) {
		f := server.sibling(true, nil)
		waiting := map[string][]string{}
		var inFlight []types.Message
		for step := range 20 {
			switch action := rapid.IntRange(0, 3).Draw(r, "action"); {
			case action == 0:
				group := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(r, "group")
				bodies := []string{group + strconv.Itoa(2*step), group + strconv.Itoa(2*step+1)}
				f.Send(t, f.url, group, bodies...)
				waiting[group] = append(waiting[group], bodies...)
			case action == 1 || len(inFlight) == 0:
				var available []string
				for group, bodies := range waiting {
					if !slices.ContainsFunc(inFlight, func(m types.Message) bool { return (*m.Body)[:1] == group }) {
						available = append(available, bodies...)
					}
				}
				got := f.receive(sqs.ReceiveMessageInput{MaxNumberOfMessages: 3})
				if len(got) != min(3, len(available)) {
					r.Fatalf("received %d of %v", len(got), available)
				}
				taken := map[string]int{}
				for _, m := range got {
					group := (*m.Body)[:1]
					if !slices.Contains(available, *m.Body) || waiting[group][taken[group]] != *m.Body {
						r.Fatalf("received %s of %v", *m.Body, available)
					}
					taken[group]++
				}
				inFlight = append(inFlight, got...)
			default:
				i := rapid.IntRange(0, len(inFlight)-1).Draw(r, "in flight")
				m, group := inFlight[i], (*inFlight[i].Body)[:1]
				inFlight = slices.Delete(inFlight, i, i+1)
				if action == 2 {
					wantCode(t, f.hide(m, 0), "")
					continue
				}
				wantCode(t, f.delete(m), "")
				waiting[group] = slices.DeleteFunc(waiting[group], func(body string) bool { return body == *m.Body })
			}
		}
		if got, want := f.Depth(t, f.url), len(waiting["a"])+len(waiting["b"])+len(waiting["c"]); got != want {
			r.Fatalf("depth %d, want %d", got, want)
		}
	})
}

func TestDeduplicationOutlivesDeletion(t *testing.T) {
	t.Parallel()
	for name, dedupID := range map[string]*string{"by id": aws.String("order-7"), "by content": nil} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, true, settings{"ContentBasedDeduplication": strconv.FormatBool(dedupID == nil)})
			in := sqs.SendMessageInput{MessageBody: aws.String("x"), MessageGroupId: aws.String("g"), MessageDeduplicationId: dedupID}
			original, err := f.send(in)
			wantCode(t, err, "")
			wantCode(t, f.delete(f.expect(10, "x")[0]), "")
			repeat, err := f.send(in)
			wantCode(t, err, "")
			if *repeat.MessageId != *original.MessageId || f.Depth(t, f.url) != 0 {
				t.Fatal("the repeat became a message of its own")
			}
		})
	}
}

func TestAttemptIDReplaysAReceiveUntilItIsTouched(t *testing.T) {
	t.Parallel()
	f := newFixture(t, true, nil)
	f.Send(t, f.url, "g", "1", "2")
	in := sqs.ReceiveMessageInput{MaxNumberOfMessages: 10, ReceiveRequestAttemptId: aws.String("lost")}
	lost, again := f.receive(in), f.receive(in)
	if len(again) != 2 || *again[1].ReceiptHandle != *lost[1].ReceiptHandle {
		t.Fatalf("the replay gave %d messages, or other handles", len(again))
	}
	wantCode(t, f.delete(again[0]), "")
	if n := len(f.receive(in)); n != 0 {
		t.Fatalf("%d messages were replayed after a delete", n)
	}
}

func TestDeadLettersLeaveAndComeBack(t *testing.T) {
	t.Parallel()
	dead := newFixture(t, false, nil)
	f := dead.sibling(false, settings{"RedrivePolicy": fmt.Sprintf(`{"maxReceiveCount":"2","deadLetterTargetArn":%q}`, dead.arn())})
	f.Send(t, f.url, "", "bad")
	for range 2 {
		wantCode(t, f.hide(f.expect(1, "bad")[0], 0), "")
	}
	f.expect(1, "")
	letter := dead.expect(1, "bad")[0]
	if source := letter.Attributes["DeadLetterQueueSourceArn"]; source != f.arn() {
		t.Fatalf("the dead letter's source is %q", source)
	}
	wantCode(t, dead.hide(letter, 0), "")
	_, err := f.Client.StartMessageMoveTask(t.Context(), &sqs.StartMessageMoveTaskInput{SourceArn: aws.String(dead.arn())})
	wantCode(t, err, "")
	if back := f.expect(1, "bad")[0]; *back.MessageId == *letter.MessageId || dead.Depth(t, dead.url) != 0 {
		t.Fatal("the dead letter was not moved under a new id")
	}
}
