// Package demo simulates the systems around the example channels: their SQS queues, a partner to send to, and a
// shop that produces orders.
package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/sluice-engine/sluice/internal/dev/localsqs"
)

// The queues that the example channels name.
const (
	ordersQueue    = "orders.fifo"
	shipmentsQueue = "shipments"
	paymentsQueue  = "payments.fifo"
	returnsQueue   = "returns"
	// deadQueue takes the returns that were received maxReceives times.
	deadQueue   = "returns-dead"
	maxReceives = 5
)

// NewSQS returns a local SQS with the examples' queues.
func NewSQS() (*localsqs.Server, error) {
	sqs := localsqs.New()
	for _, name := range []string{ordersQueue, shipmentsQueue, paymentsQueue, deadQueue} {
		if err := sqs.CreateQueue(name, nil); err != nil {
			return nil, err
		}
	}
	policy := fmt.Sprintf(`{"deadLetterTargetArn": "arn:aws:sqs:us-east-1:000000000000:%s", "maxReceiveCount": %d}`, deadQueue, maxReceives)
	return sqs, sqs.CreateQueue(returnsQueue, map[string]string{"RedrivePolicy": policy, "SqsManagedSseEnabled": "true"})
}

// LeaveDeadLetters receives the first few returns without deleting them, until SQS moves them to the dead-letter
// queue. Call it before anything else receives from the queue.
func LeaveDeadLetters(ctx context.Context, endpoint string) error {
	for number := 1; number < firstOrder/20; number++ {
		if err := send(ctx, endpoint, sample{queue: returnsQueue, body: newReturn(number)}); err != nil {
			return err
		}
		for range maxReceives + 1 {
			if err := call(ctx, endpoint, returnsQueue, "ReceiveMessage", map[string]any{"VisibilityTimeout": 0}); err != nil {
				return err
			}
		}
	}
	return nil
}

// UseDummyAWSSettings replaces the AWS settings of this process with dummy values, so that the
// SDK finds no real credential, profile, role or metadata service.
func UseDummyAWSSettings() (err error) {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(strings.ToUpper(name), "AWS_") {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "demo", "AWS_SECRET_ACCESS_KEY": "demo", "AWS_REGION": "us-east-1",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_EC2_METADATA_DISABLED": "true",
	} {
		err = errors.Join(err, os.Setenv(name, value))
	}
	return err
}
