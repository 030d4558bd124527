package cli

import (
	"context"
	"fmt"

	"github.com/sluice-engine/sluice/internal/dev/localsqs"
)

type localSQSCommand struct {
	Listen string   `default:"127.0.0.1:9324" placeholder:"ADDR" help:"The address to answer on (${default})."`
	Queue  []string `placeholder:"NAME" help:"A queue to make at the start. A name that ends in .fifo makes a FIFO queue. Its URL is http://ADDR/000000000000/NAME."`
}

func (c *localSQSCommand) Run(p *process) error {
	sqs := localsqs.New()
	for _, name := range c.Queue {
		if err := sqs.CreateQueue(name, nil); err != nil {
			return err
		}
	}
	return p.untilSignal(func(ctx, _ context.Context) error {
		listener, err := listen(c.Listen)
		if err != nil {
			return err
		}
		stopServing := serveHTTP(ctx, listener, sqs, p.log)
		defer stopServing()
		fmt.Fprintf(p.stdout, "A local SQS is running at %s\nIt takes any credentials, and forgets its messages when it stops.\n",
			baseURL(listener))
		<-ctx.Done()
		return nil
	})
}
