package postgres

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice-engine/sluice/devices"
)

// Rehearse implements [devices.Rehearser]. A stand-in's body gives the rows that the statement finds or changes.
func (c Config) Rehearse(env devices.Env, outside devices.Outside) (any, error) {
	d := newDatabase(c, env)
	d.outside = outside
	// The wrapper hides Close and Probe, which need a pool.
	return struct{ devices.KeyKeeper }{d}, nil
}

// rehearse is [database.transact] with no database.
func (d *database) rehearse(ctx context.Context, jobs []*job) error {
	for _, j := range jobs {
		reply := d.outside(ctx, devices.Sending{Target: d.summary, Headers: j.namedParams()})
		if err := reply.Err(); devices.IsPermanent(err) {
			return answerError{err}
		} else if err != nil {
			return err
		}
		if len(reply.Body) == 0 {
			reply.Body = []byte("{}")
			if d.Into != "" {
				j.message.Log(slog.LevelWarn, "no stand-in gave the rows, so the result is one row with no columns")
			}
		}
		rows, err := rowsIn(reply.Body)
		if err != nil {
			return answerError{devices.Permanent(err)}
		}
		var result []byte
		if d.Into != "" {
			if len(rows) > 1 && d.Rows == "one" {
				return tooManyRows()
			}
			result, err = d.wrapRows(bytes.Join(rows, []byte(",")))
			if err != nil {
				return err
			}
		}
		j.answer, err = d.answerOf(ctx, j.message, d.tag(len(rows)), result)
		if err != nil {
			return err
		}
	}
	return nil
}

// rowsIn returns each row of a stand-in's body as compact JSON.
func rowsIn(body []byte) (rows [][]byte, err error) {
	bad := errors.New("the stand-in's body must be a row as a JSON object, or an array of rows")
	var compact bytes.Buffer
	if err := json.Compact(&compact, body); err != nil {
		return nil, bad
	}
	if compact.Bytes()[0] == '{' {
		return [][]byte{compact.Bytes()}, nil
	}
	var all []json.RawMessage
	if err := json.Unmarshal(compact.Bytes(), &all); err != nil {
		return nil, bad
	}
	for _, row := range all {
		if row[0] != '{' {
			return nil, bad
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// tag returns the command tag that the server would give for this many rows. A
// statement that begins with WITH counts as a SELECT.
func (d *database) tag(rows int) pgconn.CommandTag {
	command := strings.ToUpper(verb.FindStringSubmatch(d.code())[1])
	switch command {
	case "CALL":
		return pgconn.NewCommandTag(command)
	case "INSERT":
		command += " 0"
	case "WITH", "VALUES":
		command = "SELECT"
	}
	return pgconn.NewCommandTag(fmt.Sprint(command, " ", rows))
}
