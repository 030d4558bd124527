package repository

import (
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

// largeArguments is the size from which a connection must not keep a batch's arguments.
const largeArguments = 1 << 20

// queueForgetting ends a batch that has large arguments with a statement of as many empty ones.
// The driver keeps each encoded argument until a later one takes its position,
// so every connection would otherwise hold on to the largest bodies that it has sent.
func queueForgetting(batch *pgx.Batch) {
	var size, count int
	for _, query := range batch.QueuedQueries {
		count = max(count, len(query.Arguments))
		for _, argument := range query.Arguments {
			size += sizeOf(argument)
		}
	}
	if size < largeArguments {
		return
	}
	columns := make([]string, count)
	for i := range columns {
		columns[i] = "$" + strconv.Itoa(i+1) + "::int"
	}
	batch.Queue("SELECT "+strings.Join(columns, ", "), make([]any, count)...)
}

func sizeOf(argument any) (size int) {
	switch value := argument.(type) {
	case []byte:
		return len(value)
	case string:
		return len(value)
	case [][]byte:
		for _, item := range value {
			size += len(item)
		}
	case []string:
		for _, item := range value {
			size += len(item)
		}
	}
	return size
}
