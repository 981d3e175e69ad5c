//! Rules for which tokens may come next, such as a grammar's.

/// Follows one reply. An error is the cause in words, and ends that reply.
pub trait Constraint: Send {
    /// Is asked of each token that is drawn, so it should be quick.
    fn allows(&mut self, token: u32) -> Result<bool, String>;

    /// Sets the logit of each token that may not come next to minus infinity. It is called only when the model has
    /// drawn such a token.
    fn forbid(&mut self, logits: &mut [f32]) -> Result<(), String>;

    /// Takes in the reply's next token, which it has allowed.
    fn push(&mut self, token: u32) -> Result<(), String>;
}
