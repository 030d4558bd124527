package localsqs_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go"

	"github.com/sluice-engine/sluice/internal/testkit/sqstest"
)

type settings = map[string]string

// A fixture is one queue on a local server, driven through the real SDK.
type fixture struct {
	*sqstest.Server
	t   *testing.T
	url string
}

func newFixture(t *testing.T, fifo bool, s settings) fixture {
	t.Helper()
	return fixture{Server: sqstest.StartLocal(t), t: t}.sibling(fifo, s)
}

// sibling makes another queue on the same server.
func (f fixture) sibling(fifo bool, s settings) fixture {
	f.t.Helper()
	_, f.url = f.Queue(f.t, fifo, s)
	return f
}

func (f fixture) send(in sqs.SendMessageInput) (*sqs.SendMessageOutput, error) {
	in.QueueUrl = &f.url
	return f.Client.SendMessage(f.t.Context(), &in)
}

func (f fixture) receive(in sqs.ReceiveMessageInput) []types.Message {
	f.t.Helper()
	in.QueueUrl = &f.url
	out, err := f.Client.ReceiveMessage(f.t.Context(), &in)
	if err != nil {
		f.t.Fatal(err)
	}
	return out.Messages
}

// expect receives up to limit messages, and checks that their bodies are those
// listed in want. It waits only if want is not empty.
func (f fixture) expect(limit int32, want string) []types.Message {
	f.t.Helper()
	in := sqs.ReceiveMessageInput{MaxNumberOfMessages: limit, MessageSystemAttributeNames: []types.MessageSystemAttributeName{"All"}}
	if want != "" {
		in.WaitTimeSeconds = 10
	}
	messages := f.receive(in)
	var got []string
	for _, m := range messages {
		got = append(got, *m.Body)
	}
	if strings.Join(got, " ") != want {
		f.t.Fatalf("received %q, want %q", got, want)
	}
	return messages
}

func (f fixture) delete(m types.Message) error {
	_, err := f.Client.DeleteMessage(f.t.Context(), &sqs.DeleteMessageInput{QueueUrl: &f.url, ReceiptHandle: m.ReceiptHandle})
	return err
}

func (f fixture) hide(m types.Message, seconds int32) error {
	_, err := f.Client.ChangeMessageVisibility(f.t.Context(),
		&sqs.ChangeMessageVisibilityInput{QueueUrl: &f.url, ReceiptHandle: m.ReceiptHandle, VisibilityTimeout: seconds})
	return err
}

func (f fixture) arn() string {
	f.t.Helper()
	out, err := f.Client.GetQueueAttributes(f.t.Context(),
		&sqs.GetQueueAttributesInput{QueueUrl: &f.url, AttributeNames: []types.QueueAttributeName{"QueueArn"}})
	wantCode(f.t, err, "")
	return out.Attributes["QueueArn"]
}

// wantCode checks that err has an SQS error code, or is nil if code is empty.
func wantCode(t *testing.T, err error, code string) {
	t.Helper()
	if code == "" && err == nil {
		return
	}
	api, ok := errors.AsType[smithy.APIError](err)
	if code == "" || !ok || strings.TrimPrefix(api.ErrorCode(), "AWS.SimpleQueueService.") != code {
		t.Fatalf("got error %v, want code %q", err, code)
	}
}

func typed(dataType, value string) types.MessageAttributeValue {
	return types.MessageAttributeValue{DataType: aws.String(dataType), StringValue: aws.String(value)}
}
