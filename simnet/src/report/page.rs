impl super::Outcome {
    pub(super) fn page(&self) -> Result<String, crate::Error> {
        Ok(String::new())
    }
}
