// Package wire turns bytes into facts and back: request targets and bodies,
// limit headers, error bodies, token usage and local refusals.
//
// It knows formats, never what they mean for a provider: that is the policy's
// job. It imports no other package of this module but its own vocabulary, and
// never touches the host. Nor must it import mime or net/http, which link file
// calls that older Envoys do not provide.
//
// A body passes through these, each of which keeps only a bounded state:
//
//	bodyDecoder      undoes gzip or deflate
//	formReader, lineReader, frameReader
//	                 undo multipart, server-sent events or AWS's frames
//	SocketReader, protoReader
//	                 undo a WebSocket's frames, and read gRPC by field numbers
//	scanner          reads JSON, and reports the places that a schema names
//	tokenEstimator   estimates the tokens in the text
package wire
