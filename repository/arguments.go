package repository

import (
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

// largeArguments is the total size of a batch's arguments from which a connection must not keep them in memory.
const largeArguments = 1 << 20

// AddArgumentReset adds a last statement to a batch that has large arguments. The statement has as many arguments as
// the longest one, all null.
//
// The driver keeps each encoded argument until a later one overwrites its position. Without this, every connection
// would keep the largest bodies that it has sent in memory.
func AddArgumentReset(batch *pgx.Batch) {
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
