package main

import (
	"context"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5/pgxpool"
)

const topic = "bench"

type watermillQueue struct {
	*rig
	checker    *checker
	pool       *pgxpool.Pool
	publisher  *wsql.Publisher
	subscriber *wsql.Subscriber
}

// watermillOpener opens watermill-sql, which commits its offset once for each batch that it reads. Its bodies
// are bytea, so that PostgreSQL does not validate them as it would for the default type, JSON.
func watermillOpener(r *rig, batch int) opener {
	return func(ctx context.Context) (subject, error) {
		pool, url, err := openPeerPool(ctx, r)
		if err != nil {
			return subject{}, err
		}
		q := &watermillQueue{rig: r, checker: newChecker(1), pool: pool}
		db := wsql.BeginnerFromPgx(pool)
		schema := wsql.DefaultPostgreSQLSchema{SubscribeBatchSize: batch, GeneratePayloadType: func(string) string { return "BYTEA" }}
		q.publisher, err = wsql.NewPublisher(db, wsql.PublisherConfig{SchemaAdapter: schema}, watermill.NopLogger{})
		if err != nil {
			return subject{}, err
		}
		q.subscriber, err = wsql.NewSubscriber(db, wsql.SubscriberConfig{
			SchemaAdapter: schema, OffsetsAdapter: wsql.DefaultPostgreSQLOffsetsAdapter{}, PollInterval: time.Millisecond,
		}, watermill.NopLogger{})
		if err != nil {
			return subject{}, err
		}
		return subject{system: q, checker: q.checker, url: url}, q.subscriber.SubscribeInitialize(topic)
	}
}

func (q *watermillQueue) put(_ context.Context, from, to int) error {
	messages := make([]*message.Message, 0, to-from)
	for n := from; n < to; n++ {
		messages = append(messages, message.NewMessage(sourceID(), q.corpus.body(n)))
	}
	return q.publisher.Publish(topic, messages...)
}

func (q *watermillQueue) start(ctx context.Context) error {
	messages, err := q.subscriber.Subscribe(context.WithoutCancel(ctx), topic)
	if err != nil {
		return err
	}
	var consuming sync.WaitGroup
	consuming.Go(func() {
		for m := range messages {
			q.checker.deliver(messageNumber([]byte(m.Payload)))
			m.Ack()
		}
	})
	q.onCleanup(func() error { defer consuming.Wait(); return q.subscriber.Close() })
	return nil
}

func (q *watermillQueue) finished(ctx context.Context, n int) (done bool, err error) {
	err = q.pool.QueryRow(ctx, `SELECT offset_acked = $1 FROM watermill_offsets_`+topic, n).Scan(&done)
	return done, err
}
