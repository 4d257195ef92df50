package host

import (
	"context"
	"io"
	"net/http"
)

// After an upgrade each connection's bytes are a body with no end, as in Envoy.

// relayUpstream carries the upstream's side of an upgraded connection, until that closes.
func (x *exchange) relayUpstream(ctx context.Context, conn io.ReadWriteCloser, headers Headers, send func(Frame) bool) {
	var toUpstream *pipe
	x.thread.do(func() { x.upgraded, toUpstream = true, x.toUpstream })
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	go func() {
		defer func() { _ = conn.Close() }()
		for f, _ := toUpstream.take(); !f.End && !f.Reset; f, _ = toUpstream.take() {
			if _, err := conn.Write(f.Data); err != nil {
				return
			}
		}
	}()
	if send(Frame{Headers: headers}) {
		readFrames(conn, new(http.Header), func(f Frame) bool {
			return send(Frame{Data: f.Data, End: f.End || f.Reset})
		})
	}
}

// relayClient completes an upgrade, and carries the client's side until either closes.
func (x *exchange) relayClient(headers Headers, control *http.ResponseController) bool {
	client, buffered, err := control.Hijack()
	if err != nil {
		return false
	}
	defer func() { _ = client.Close() }()
	defer context.AfterFunc(x.ctx, func() { _ = client.Close() })()
	h := http.Header{}
	copyHeaders(h, "", headers)
	_, _ = buffered.WriteString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = h.Write(buffered)
	_, _ = buffered.WriteString("\r\n")
	go func() {
		readFrames(buffered, new(http.Header), func(f Frame) bool {
			return x.feed(&x.stream.client, Frame{Data: f.Data}, func() *pipe { return x.toUpstream })
		})
		// What has passed the filter still goes out, and what the filter holds does not.
		x.thread.do(func() { x.toUpstream.put(Frame{End: true}) })
	}()
	for f, more := (Frame{}), false; ; f, more = x.toClient.take() {
		_, _ = buffered.Write(f.Data)
		ended := f.End || f.Reset
		if (ended || !more) && buffered.Flush() != nil || ended { // Flush reports an error in any write before it
			return true
		}
	}
}
